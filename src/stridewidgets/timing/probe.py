"""Call a case once to learn where its work runs, instead of trusting the default device."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..core.watching import eagerly, held_in


class Probe(TorchFunctionMode):
    """Notes the devices, the operations and the largest tensor of a call. It keeps no tensor."""

    def __init__(self) -> None:
        self.devices: set[torch.device] = set()
        self.operations: set[str] = set()
        self.largest = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name == "__get__":  # reading x.shape or x.device is no work on x
            self.note(result)
        else:
            self.operations.add(name)
            self.note([args, kwargs, result])
        return result

    def note(self, value: object) -> None:
        tensors = list(held_in(value, torch.Tensor))
        # Beside other tensors, a 0-dimensional CPU tensor is passed by value, like a number.
        working = [tensor for tensor in tensors if tensor.dim() or not tensor.is_cpu] or tensors
        for tensor in working:
            self.devices.add(tensor.device)
            self.largest = max(self.largest, tensor.numel() * tensor.itemsize)


def probe(case: Callable[[], object]) -> Probe:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    seen = Probe()
    with eagerly(), seen:
        result = case()
    # A replayed CUDA graph calls no torch function, but it leaves work in the queue.
    if torch.cuda.is_initialized() and not torch.cuda.current_stream().query():  # type: ignore[no-untyped-call]
        seen.devices.add(torch.cuda.current_stream().device)
    seen.note(result)
    return seen
