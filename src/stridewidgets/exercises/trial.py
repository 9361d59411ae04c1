"""One call of a function on one case, and all that it did."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from ..core.arrays import Array
from ..core.layout import Layout
from ..core.sharing import shares_memory
from ..core.snapshots import Snapshot
from ..core.stand_ins import stand_ins
from ..diagnosis.copies import find_copies
from ..diagnosis.explaining import Explanation, explain
from .allocations import Allocation, allocations
from .feedback import full_stop
from .values import close


@dataclass(frozen=True)
class Trial:
    function: Callable[..., Any]
    case: Mapping[str, Any]  # the arguments as the exercise gave them, never handed out
    inputs: Mapping[str, Array]  # stand-ins for the tensors among them, as the call left them
    memory: Mapping[str, Array]  # for each of those, every slot of the storage that it began in
    result: Any = None
    error: Exception | None = None

    @classmethod
    def run(cls, function: Callable[..., Any], case: Mapping[str, Any]) -> "Trial":
        arguments = dict(zip(case, stand_ins([*case.values()]), strict=True))
        inputs = {
            name: value
            for name, value in arguments.items()
            if isinstance(value, torch.Tensor | np.ndarray)
        }
        memory = {name: every_slot(value) for name, value in inputs.items()}
        try:
            result = function(*arguments.values())
            result = tuple(result) if isinstance(result, Iterator) else result
            for slots in memory.values():
                Snapshot.of(slots).require_in_storage()
        except Exception as error:
            return cls(function, case, inputs, memory, error=error)
        return cls(function, case, inputs, memory, result)

    @cached_property
    def outputs(self) -> list["Output"]:
        """The tensors returned, alone or in a tuple. Empty if anything else was."""
        parts = self.result if isinstance(self.result, list | tuple) else [self.result]
        if not all(isinstance(part, torch.Tensor) for part in parts):
            return []
        return [Output(self, part) for part in parts]

    def wrote_to(self, name: str) -> bool:
        return not same_slots(every_slot(self.case[name]), self.memory[name])

    @cached_property
    def explanation(self) -> Explanation:
        return explain(self._again())

    @cached_property
    def allocated(self) -> list[Allocation]:
        return allocations(self._again())

    @cached_property
    def copied(self) -> tuple[int, str]:
        """The bytes that the call copies, and the reason for one of the copies."""
        # explain sees cat and indexing, and find_copies sees inside operations such as matmul.
        call = self._again()
        with find_copies() as report:
            call()
        if report.nbytes <= self.explanation.nbytes:
            return self.explanation.nbytes, self.why_copied
        largest = report.copies[0]
        return report.nbytes, f"`{largest.operation}` makes a hidden copy: {largest.reason}."

    @property
    def why_copied(self) -> str:
        steps = self.explanation.steps
        copying = [step for step in steps if step.nbytes] or [
            s for s in steps if s.outcome == "new"
        ]
        return full_stop(f"`{copying[0].call}`: {copying[0].reason}") if copying else ""

    def _again(self) -> Callable[[], Any]:
        return partial(self.function, *stand_ins([*self.case.values()]))


@dataclass(frozen=True)
class Output:
    """A tensor that a trial returned."""

    trial: Trial
    tensor: torch.Tensor

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.tensor)

    @cached_property
    def home(self) -> str | None:
        """The input in whose storage it lives, if there is one."""
        homes = self.trial.memory.items()
        return next((name for name, slots in homes if shares_memory(slots, self.tensor)), None)


def every_slot(value: Array) -> Array:
    if isinstance(value, torch.Tensor):
        return value.data.set_(value.untyped_storage())
    return value


def same_slots(one: Array, other: Array) -> bool:
    first, second = (
        x if isinstance(x, torch.Tensor) else torch.tensor(x.copy()) for x in (one, other)
    )
    return first.shape == second.shape and bool(close(first, second).all())
