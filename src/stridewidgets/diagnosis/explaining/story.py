"""Turn the record of a run into an explanation."""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from ...core.sharing import have_common_byte
from ...core.wording import counted, format_bytes, kind_of
from . import advice, causes
from . import operations as ops
from .faces import Row
from .hazards import find_hazards
from .results import MOST_TOPICS, Explanation, Fix, Hazard, Step
from .summary import MOST_ROWS, summarise
from .trace import Call, Outcome, Trace, Value


class _Verdict(NamedTuple):
    outcome: Outcome
    headline: str
    reason: str
    advice: Iterable[str | Fix] = ()
    unreported: tuple[Row, ...] = ()  # a failed call that no mode sees
    culprit: Call | None = None


def tell(trace: Trace) -> Explanation:
    steps = {call: _step(call) for call in trace.calls}
    findings = list(find_hazards(trace))
    topics = list({(f.kind, f.call.text): f for f in reversed(findings)}.values())[::-1]
    topics = topics[:MOST_TOPICS]
    if trace.error:
        result, focus = None, [trace.failed] if trace.failed else []
        verdict = _failure(trace, trace.error)
        said = list(verdict.advice)
    else:
        result, focus = trace.result, _worth_advice(steps)
        verdict = _success(trace, steps)
        said = [item for call in focus if not findings for item in advice.about_step(call)]
        ends_in_write = any(call.target for call in trace.calls[-1:])
        if result and not (said or findings or ends_in_write):
            last = [call for call in trace.calls[-1:] if call.result is result]
            said = list(advice.about_result(result, last[0] if last else result.call))
    said += [fix for topic in topics for fix in topic.fixes]
    focus += [call for topic in topics for call in (topic.cause, topic.call) if call]
    histories = [
        advice.history_of_break(call.source, dims)
        for call in focus
        if call.source and (dims := causes.blocked_merge(call))
    ]
    culprits = [[*found][-1].call for found in histories] + [topic.cause for topic in topics]
    culprits.append(verdict.culprit)
    broken = {value: dims for found in histories for value, dims in found.items()}
    warning = f"; {counted(len(findings), 'hazard')}" if findings else ""
    return Explanation(
        outcome=verdict.outcome,
        reason=verdict.reason,
        layout=result.layout if result else None,
        steps=tuple(steps.values()),
        hazards=tuple(Hazard(f.kind, f.reason, steps[f.call]) for f in findings),
        notes=tuple(dict.fromkeys(item for item in said if isinstance(item, str))),
        fixes=tuple(dict.fromkeys(item for item in said if isinstance(item, Fix))),
        culprit=next((steps[call] for call in culprits if call in steps), None),
        error=trace.error,
        headline=Row(verdict.outcome, verdict.headline + warning),
        rows=(*summarise(trace, steps, focus, broken), *verdict.unreported),
    )


def _step(call: Call) -> Step:
    own = "" if call.function.endswith(">") else f"{call.function}, line {call.line}"
    where = ", from ".join(filter(None, (call.library, own)))
    layout = call.result.layout if call.result else None
    if call.op == "__setitem__" and call.written and layout:
        layout = call.written.layout
    reason, nbytes = causes.reason_for(call), causes.bytes_copied(call)
    return Step(call.text, call.outcome, layout, reason, nbytes, where)


def _worth_advice(steps: dict[Call, Step]) -> list[Call]:
    """Every step of a short run. Of a long one, the surprises and the costliest copies."""
    if len(steps) <= MOST_ROWS:
        return list(steps)
    once = {(call.function, call.line, call.op): call for call in reversed(steps)}.values()
    notable = [call for call in reversed(once) if any(advice.about_step(call))]
    quiet = [call for call in reversed(once) if call.op in ops.QUIET_COPIES | ops.MATMULS]
    costly = sorted(notable + quiet, key=lambda call: -steps[call].nbytes)
    surprises = [call for call in notable if not steps[call].nbytes][:MOST_TOPICS]
    return surprises + [call for call in dict.fromkeys(costly) if steps[call].nbytes][:MOST_TOPICS]


def _success(trace: Trace, steps: dict[Call, Step]) -> _Verdict:
    result, count = trace.result, counted(len(steps), "step")
    if result is None:
        return _Verdict("new", f"{count}, and no strided tensor comes back", "returns no tensor")
    outcome, headline = _origin(trace, result)
    decisive = result.memory.maker or result.call
    reason = steps[decisive].reason if decisive in steps else headline
    if not trace.results and trace.calls[-1].op == "save":
        return _Verdict("copy", "saved with all of its storage", steps[trace.calls[-1]].reason)
    if not trace.results and len(steps) > MOST_ROWS:
        return _Verdict(outcome, count, reason)
    return _Verdict(outcome, f"{headline}; {kind_of(result.layout)}", reason)


def _origin(trace: Trace, result: Value) -> tuple[Outcome, str]:
    memory, size = result.memory, format_bytes(result.snapshot.storage.nbytes)
    if memory.maker and memory.maker.outcome == "copy":
        return "copy", f"{size} of new storage"
    if memory.maker:
        return "new", f"{size} of new storage"
    # Torch reported no call that made this storage: it is old, or NumPy made it.
    for old in trace.outside:
        alive = old.memory.owner() is not None
        if old.memory is memory or (alive and have_common_byte(old.snapshot, result.snapshot)):
            return "view", f"in the storage of {old.memory.name}"
    unreported = trace.words - {call.op for call in trace.calls}
    if unreported & ops.NUMPY_COPIES and (result.is_array or "from_numpy" in unreported):
        return "copy", f"{size} of new storage, made by NumPy"
    if memory.owner() is not None:
        return "view", f"in the storage of {memory.name or 'an existing tensor'}"
    return "new", f"{size} of new storage"


def _failure(trace: Trace, error: Exception) -> _Verdict:
    call, message, kind = trace.failed, str(error), type(error).__name__
    if causes.NEGATIVE_STRIDE in message:
        arrays = [*(call.names if call else ()), *trace.outside]
        array = next((a for a in arrays if min(a.layout.strides, default=0) < 0), None)
        why = causes.why_no_tensor(array)
        text = call.text if call else f"torch.from_numpy({array.text if array else '…'})"
        rows = () if call else (Row("error", text, None, why),)
        return _Verdict("error", f"{kind} from {text}", why, advice.about_reversed(array), rows)
    if call and call.source and (why_not := causes.why_refused(call)):
        headline = f"{kind} from {call.own_text if len(call.text) > 60 else call.text}"
        return _Verdict("error", headline, why_not, advice.about_refusal(call, call.source))
    demands = "contiguous" in message or "with stride 1" in message
    suspects = (call.names if call else [trace.suspect]) if demands else ()
    loose = [value for value in suspects if value and not value.layout.is_contiguous]
    said = [item for value in loose[:MOST_TOPICS] for item in advice.about_demand(value)]
    if call and call.op == "__getitem__" and "step must be greater" in message:
        said.append("Stepping backwards needs a negative stride. torch.flip reverses, by copying.")
    culprit = None
    if loose:  # the step since which it has not been contiguous
        *_, first = takewhile(lambda value: not value.layout.is_contiguous, loose[0].lineage())
        culprit = first.call
    return _Verdict("error", f"{kind}: {message}", message, said, culprit=culprit)
