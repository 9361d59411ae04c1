"""Turn the record of a run into an explanation: pick the steps that matter, and say why."""

from collections.abc import Iterable
from itertools import chain, islice

from ..reasons import counted, format_bytes, kind_of
from ..sharing import have_common_byte
from . import advice
from .causes import (
    NEGATIVE_STRIDE,
    blocked_merge,
    bytes_copied,
    reason_for,
    why_no_tensor,
    why_refused,
)
from .faces import Row
from .hazards import Finding, find_hazards
from .results import Explanation, Fix, Hazard, Step
from .trace import Call, Outcome, Trace, Value

_MOST_ROWS = 8  # a longer run is cut down to the steps that matter
_MOST_TOPICS = 3  # hazards or costly steps that get advice
_NUMPY_COPIES = {
    "copy",
    "ascontiguousarray",
    "asfortranarray",
    "reshape",
    "ravel",
    "flatten",
    "astype",
}


def tell(trace: Trace) -> Explanation:
    steps = {call: _step(call) for call in trace.calls}
    findings = list(find_hazards(trace))
    last = trace.calls[-1] if trace.calls else None
    result = trace.results[0] if trace.results else last.result if last else None
    if trace.error:
        outcome, headline, reason, said = _failure(trace, trace.error)
        focus, result = [trace.failed] if trace.failed else [], None
    else:
        outcome, headline = _outcome(trace, result)
        decisive = (result.memory.maker or result.call) if result else None
        reason = (
            steps[decisive or last].reason if last and (decisive or last) in steps else headline
        )
        focus = _worth_advice(trace, steps, result)
        said = [] if findings else [item for call in focus for item in advice.about_step(call)]
        if result and not (said or findings or (last and last.target)):
            said = list(
                advice.about_result(result, last if last and last.result is result else result.call)
            )
    shown = list({(found.kind, found.reason): found for found in findings}.values())[:_MOST_TOPICS]
    said += [fix for found in shown for fix in found.fixes]
    focus += [call for found in shown for call in (found.cause, found.call) if call]
    breaks = [
        advice.origin_of_break(call.source, dims)
        for call in focus
        if call.source and (dims := blocked_merge(call))
    ]
    culprits = [found[-1][0].call for found in breaks] + [found.cause for found in shown]
    culprit = next((call for call in culprits if call), None)
    broken = dict(chain.from_iterable(breaks))
    keep = {*focus, *(value.call for value in broken if value.call), *trace.calls[-1:]}
    rows = _rows(steps, keep, broken, result)
    return Explanation(
        outcome,
        reason,
        result.layout if result else None,
        Row(outcome, headline + _warning(findings)),
        tuple(rows),
        tuple(steps.values()),
        tuple(Hazard(found.kind, found.reason, steps[found.call]) for found in findings),
        tuple(dict.fromkeys(item for item in said if isinstance(item, str))),
        tuple(dict.fromkeys(item for item in said if isinstance(item, Fix))),
        steps[culprit] if culprit else None,
        trace.error,
    )


def _step(call: Call) -> Step:
    where = call.library or ("" if call.function.startswith("<") else call.function)
    layout = call.result.layout if call.result else None
    return Step(call.text, call.outcome, layout, reason_for(call), bytes_copied(call), where)


def _warning(findings: list[Finding]) -> str:
    return f", with {counted(len(findings), 'hazard')}" if findings else ""


def _outcome(trace: Trace, result: Value | None) -> tuple[Outcome, str]:
    if result is None:
        return "new", "the code gives no strided tensor"
    memory, size = result.memory, format_bytes(result.snapshot.storage.nbytes)
    if memory.maker:
        verb = "existing" if memory.maker.outcome == "copy" else "fresh"
        return memory.maker.outcome, f"{verb} values in {size} of new storage"
    # Torch reports no call that made this storage: it is old, or from NumPy or a file.
    known = [*trace.outside, *(value for call in trace.calls for value in call.names)]
    for value in [result, *known]:
        old = value.memory
        if old.maker is None and old.owner() is not None:
            if old is memory or have_common_byte(value.snapshot, result.snapshot):
                return "view", f"in the storage of {old.name or 'an existing tensor'}"
    if trace.words & _NUMPY_COPIES:
        return "copy", f"existing values in {size} of new storage, made by NumPy"
    return "new", f"{size} of new storage, from a call that torch does not report"


def _failure(trace: Trace, error: Exception) -> tuple[Outcome, str, str, list[str | Fix]]:
    call, message, kind = trace.failed, str(error), type(error).__name__
    said: Iterable[str | Fix] = ()
    reason = why_refused(call) if call else None
    if NEGATIVE_STRIDE in message:
        arrays = [*(call.names if call else ()), *reversed(trace.outside)]
        array = next((value for value in arrays if value.layout.is_reversed), None)
        why = why_no_tensor(array.text if array else "", array.layout if array else None)
        said = [
            *([] if reason else [f"{why[0].upper()}{why[1:]}."]),
            *advice.about_reversed_array(array),
        ]
        return "error", f"{kind}: torch refuses a negative stride", why, list(said)
    if call and call.source and reason:
        if dims := blocked_merge(call):
            said = advice.about_merge(call, call.source, dims)
        else:
            said = advice.about_refusal(call, call.source)
        return "error", f"{kind} from {call.text}", reason, list(said)
    if "contiguous" in message:
        suspects = call.names if call else [trace.suspect]
        loose = (value for value in suspects if value and not value.layout.is_contiguous)
        said = chain.from_iterable(map(advice.about_demand, islice(loose, _MOST_TOPICS)))
    return (
        "error",
        f"{kind} from {call.text}" if call else f"{kind}: {message}",
        message,
        list(said),
    )


def _worth_advice(trace: Trace, steps: dict[Call, Step], result: Value | None) -> list[Call]:
    """Every step of a short run, and the costliest copies of a long one."""
    if len(steps) <= _MOST_ROWS:
        return list(steps)
    costly = {steps[call].call: call for call in steps if steps[call].nbytes}.values()
    return sorted(costly, key=lambda call: -steps[call].nbytes)[:_MOST_TOPICS]


def _rows(
    steps: dict[Call, Step],
    keep: set[Call],
    broken: dict[Value, tuple[int, int]],
    result: Value | None,
) -> list[Row]:
    rows: list[Row] = []
    drawn: set[Value] = set()
    skipped: list[Step] = []
    above: Value | None = None
    for call, step in steps.items():
        if len(steps) > _MOST_ROWS and call not in keep:
            skipped.append(step)
            continue
        if skipped:
            nbytes = sum(step.nbytes for step in skipped)
            cost = f", copying {format_bytes(nbytes)}" if nbytes else ""
            rows.append(Row("", "", None, f"… {counted(len(skipped), 'step')}{cost}"))
            skipped, above = [], None
        source = call.source
        for value in islice(call.names, 2):
            if value not in drawn and (value is source or not value.layout.is_contiguous):
                label = call.names[value]
                rows.append(Row("", label, value.layout, "", broken.get(value)))
                drawn.add(value)
                above = value if value.call else None
        label = step.call
        if (
            source
            and source is above
            and not source.name
            and call.code.startswith((f"{source}.", f"{source}["))
        ):
            label = call.spell(call.code.removeprefix(source.token))
        made = call.result
        if made and made.name and made.call is call and not call.target:
            label = f"{made.name} = {label}" if label == step.call else f"{label} → {made.name}"
        reason = f"in {step.where}: {step.reason}" if step.where else step.reason
        rows.append(
            Row(step.outcome, label, step.layout, reason, broken.get(made) if made else None)
        )
        drawn.update([made] if made else [])
        above = made
    if result and result not in drawn:
        rows.append(Row("", result.name or "result", result.layout, kind_of(result.layout)))
    return rows
