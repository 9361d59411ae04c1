"""Choose and label the rows that an explanation shows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice

from ...core.wording import counted, format_bytes
from .faces import Row
from .results import Step
from .trace import Call, Trace, Value

MOST_ROWS = 8  # a longer run is cut down to the steps that matter
_LONGEST_LABEL = 80


def summarise(
    trace: Trace,
    steps: Mapping[Call, Step],
    focus: Iterable[Call],
    broken: Mapping[Value, tuple[int, int]],
) -> Iterator[Row]:
    """A row for each step worth showing, and for each tensor that came from elsewhere."""
    short = len(steps) <= MOST_ROWS
    keep = {*focus, *(value.call for value in (*broken, *trace.results[:1]))}
    # One short function needs no signposts.
    signposts = not short or len({call.function for call in steps}) > 1
    shown: dict[Value | None, None] = {}  # in order, so the last is the row above

    def introduce(value: Value, name: str) -> Iterator[Row]:
        if value not in shown:
            shown[value] = None
            yield Row("", _clip(name), value.layout, "", broken.get(value))

    for kept, calls in groupby(steps, lambda call: short or call in keep):
        if not kept:
            sizes = [steps[call].nbytes for call in calls]
            cost = f", copying {format_bytes(sum(sizes))}" if any(sizes) else ""
            yield Row("", "", None, f"… {counted(len(sizes), 'step')}{cost}")
            continue
        for call in calls:
            step, source, made = steps[call], call.source, call.result
            for value, name in islice(call.names.items(), 3):
                if value is source or not value.layout.is_contiguous:
                    yield from introduce(value, name)
            follows = source and source.call and source is next(reversed(shown))
            label = call.own_text if follows else step.call
            if made and made.name and made.call is call and not (call.target or made.suffix):
                label = f"{made.name} = {label}" if label == step.call else f"{label} → {made.name}"
            where = step.where if signposts else call.library
            where = "" if step.call.startswith(where) else f"(in {where})"
            tag = "write" if call.target and not call.error else step.outcome
            # An error that has no cause in the layout is quoted once, in the headline.
            quoted = call is trace.failed and step.reason == call.error
            reason = f"{'' if quoted else step.reason} {where}".strip()
            yield Row(tag, _clip(label), step.layout, reason, broken.get(made) if made else None)
            shown.pop(made, None)
            shown[made] = None
    # Torch reports nothing of NumPy's steps, so show what went in and what came out.
    for value in () if steps else trace.outside[:3]:
        yield from introduce(value, value.name)
    for value in trace.results[:1]:
        yield from introduce(value, value.name or "result")


def _clip(code: str) -> str:
    return code if len(code) <= _LONGEST_LABEL else code[: _LONGEST_LABEL - 1] + "…"
