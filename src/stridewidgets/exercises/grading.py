"""Compare what an answer did with what the reference did."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import torch

from ..core.layout import Layout
from ..core.snapshots import Snapshot
from ..core.wording import format_bytes
from .demands import LAYOUT_DEMANDS
from .feedback import full_stop
from .trial import Output, Trial, same_slots
from .values import described, dtype_fault, plain_fault, tensor_fault

Demand: TypeAlias = str | Callable[[torch.Tensor], str | None]
DEMAND_NAMES = (*LAYOUT_DEMANDS, "dtype", "frugal")


class Fault(NamedTuple):
    reason: str | None
    output: int = 0  # which returned tensor it concerns
    input: str | None = None  # or which argument, if a write went wrong


def first_fault(wanted: Trial, given: Trial, demands: Sequence[Demand]) -> Fault | None:
    return next((fault for fault in _faults(wanted, given, demands) if fault.reason), None)


def same_behaviour(one: Trial, other: Trial, in_layout: bool) -> bool:
    """Did two functions go the same way, however they were spelled?"""
    if one.error or other.error:
        return repr(one.error) == repr(other.error)
    if in_layout and _homes(one) != _homes(other):
        return False
    return not any(
        first_fault(first, second, ["strides"] if in_layout else [])
        for first, second in [(one, other), (other, one)]
    )


def _homes(trial: Trial) -> list[str | None]:
    return [output.home for output in trial.outputs]


def _faults(wanted: Trial, given: Trial, demands: Sequence[Demand]) -> Iterator[Fault]:
    """The most basic first. Each check counts on those before it having passed."""
    yield Fault(_error_fault(given))
    yield Fault(_result_fault(wanted, given))
    pairs = list(enumerate(zip(wanted.outputs, given.outputs, strict=False)))
    for at, (right, yours) in pairs:
        if "dtype" in demands:
            yield Fault(dtype_fault(right.tensor, yours.tensor), at)
        yield Fault(_unreadable(yours) or tensor_fault(right.tensor, yours.tensor), at)
    for name in wanted.inputs:
        yield Fault(_input_fault(wanted, given, name), input=name)
    for at, (right, yours) in pairs:
        for demand in demands:
            if callable(demand):
                yield Fault(demand(yours.tensor), at)
            elif demand in LAYOUT_DEMANDS:
                yield Fault(LAYOUT_DEMANDS[demand](right, yours), at)
    if "frugal" in demands:
        yield Fault(_copy_fault(wanted, given) or _temporary_fault(wanted, given))


def _error_fault(given: Trial) -> str | None:
    if given.error is None:
        return None
    raised = f"raised {type(given.error).__name__}"
    for step in given.explanation.steps[-1:]:
        if step.outcome == "error":
            return full_stop(f"`{step.call}` {raised}: {step.reason}")
    return f"Your function {raised}: {given.error}"


def _result_fault(wanted: Trial, given: Trial) -> str | None:
    count = len(wanted.outputs)
    if count and len(given.outputs) != count:
        kind = "a tensor" if count == 1 else f"{count} tensors"
        return f"Your function should return {kind}, but returned {described(given.result)}."
    if count or wanted.result is None:
        return None
    reason = plain_fault(wanted.result, given.result)
    return reason and f"{reason} The right result here is {wanted.result!r}."


def _unreadable(output: Output) -> str | None:
    try:
        Snapshot.of(output.tensor).require_in_storage()  # reading a freed storage would crash
    except (TypeError, ValueError) as error:
        return f"The result should be an ordinary tensor: {error}."
    return None


def _input_fault(wanted: Trial, given: Trial, name: str) -> str | None:
    right, yours = wanted.inputs[name], given.inputs[name]
    if Layout.of(yours) != Layout.of(right):
        return f"Your function changed the layout of the caller's `{name}` to {Layout.of(yours)}."
    if same_slots(wanted.memory[name], given.memory[name]):
        return None
    if not wanted.wrote_to(name):
        return f"Your function wrote to the storage of `{name}`, which should stay as it is."
    if not given.wrote_to(name):
        return f"The storage of `{name}` has not changed: no write reached it."
    reason = isinstance(right, torch.Tensor) and tensor_fault(right, torch.as_tensor(yours))
    return (
        f"`{name}` does not end up as it should. {reason or 'The write went to the wrong slots.'}"
    )


def _copy_fault(wanted: Trial, given: Trial) -> str | None:
    copied, why = given.copied
    if not copied or (extra := copied - wanted.copied[0]) <= 0:
        return None
    return f"The values are right, but {format_bytes(extra)} are copied needlessly.\n{why}"


def _temporary_fault(wanted: Trial, given: Trial) -> str | None:
    """`x + 0` and a broadcast product cost what a copy does, though neither is called one."""
    needed = max((made.nbytes for made in wanted.allocated), default=0)
    for made in given.allocated:
        if made.nbytes > needed and not made.reduces:
            limit = f"nothing over {format_bytes(needed)}" if needed else "no new tensor"
            return (
                f"The values are right, but `{made.operation}` allocates a {made.shape} tensor of "
                f"{format_bytes(made.nbytes)}, which costs as much as a copy. "
                f"The task needs {limit}."
            )
    return None
