"""See the tensors that a function allocates, which shows copies made by arithmetic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from ..core.watching import held_in


class Allocation(NamedTuple):
    nbytes: int
    operation: str
    shape: tuple[int, ...]
    reduces: bool  # it has fewer elements than what it was made from, as a sum has


def allocations(function: Callable[[], object]) -> list[Allocation]:
    found = []

    class Watch(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = func(*args, **kwargs or {})
            operands = _tensors([args, kwargs])
            for made in _tensors(result):
                if all(made.untyped_storage() is not x.untyped_storage() for x in operands):
                    reduces = any(made.numel() < x.numel() for x in operands)
                    name = func.__name__.strip("_")
                    found.append(Allocation(made.nbytes, name, tuple(made.shape), reduces))
            return result

    with Watch():
        function()
    return found


def _tensors(value: object) -> list[torch.Tensor]:
    return [x for x in held_in(value, torch.Tensor) if x.layout == torch.strided]
