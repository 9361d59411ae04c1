"""Find the note that is true of a wrong answer."""

from collections.abc import Callable, Sequence
from typing import Any

from .answers import attempts, did_nothing
from .feedback import full_stop
from .grading import first_fault
from .trial import Trial


def note_for(
    mistakes: Sequence[tuple[Callable[..., Any], str]],
    rights: list[Trial],
    yours: list[Trial],
    failed: int,
) -> str:
    """The note of a known mistake that acts as this answer does, or else a hazard in it."""
    given = yours[failed]
    # Wrong values point to the same mistake whether they come as a view or as a copy.
    in_layout = not first_fault(rights[failed], given, [])
    # Right values in the wrong memory, or nothing at all, can come about in many ways.
    is_vague = in_layout or did_nothing(given)
    for wrong, note in mistakes:
        theirs = attempts(wrong, rights)
        if is_vague and _work(theirs[failed]) != _work(given):
            continue
        if all(_act_alike(*pair, in_layout) for pair in zip(theirs, yours, strict=True)):
            return note
    hazards = given.explanation.hazards
    return full_stop(f"Take care: {hazards[0].reason}") if hazards else ""


def _work(trial: Trial) -> object:
    """What was made and copied from which arguments, and whether anything was written to."""
    ops = trial.trace.ops
    made = {
        (op.name, frozenset(read), value.nbytes)
        for op in ops
        if (read := trial.read_by(op))
        for value in op.made
    }
    copied = sum(op.copied for op in ops if trial.read_by(op))
    return made, copied, any(op.call.writes for op in ops if op.targets)


def _act_alike(one: Trial, other: Trial, in_layout: bool) -> bool:
    if one.error or other.error:
        return repr(one.error) == repr(other.error)
    if in_layout and [each.home for each in one.outputs] != [each.home for each in other.outputs]:
        return False
    demands = ["strides", "dtype"] if in_layout else []
    return not (first_fault(one, other, demands) or first_fault(other, one, demands))
