"""Choose what an expression runs on, so that a large tensor costs no more than a small one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...core.snapshots import Snapshot
from ...core.stand_ins import stand_ins
from ...core.watching import held_in
from ...core.wording import format_bytes

MOST_BYTES = 16 << 20
_HOLDERS = torch.Tensor | np.ndarray | torch.nn.Module
# On the meta device these do as they do on any other. The rest may skip checks of bounds and
# overlap there, or choose other strides.
_LAYOUT_ONLY = """__get__ __len__ dim numel size stride storage_offset is_contiguous
    __getitem__ broadcast_to chunk detach diagonal expand expand_as movedim narrow permute select
    split squeeze swapaxes swapdims t transpose unflatten unfold unsqueeze view view_as
    clone contiguous flatten ravel reshape reshape_as to bfloat16 double float half"""


class _TooLarge(BaseException):
    """Ends a rehearsal, whatever errors the rehearsed code catches."""


def affordable(code: str, scope: Mapping[str, Any]) -> dict[str, Any]:
    """Stand-ins for the scope: copies if the work is small, or else tensors with no values."""
    if not any(map(_is_large, held_in([*scope.values()], _HOLDERS))):
        with suppress(_TooLarge):  # a small tensor can be expanded on the way
            _rehearse(code, _copies(scope), _has_small_operands)
            return _copies(scope)
    try:
        hollow = {name: _hollow(name, value) for name, value in scope.items()}
        _rehearse(code, hollow, _is_layout_only)
    except _TooLarge as cause:
        raise ValueError(
            f"above {format_bytes(MOST_BYTES)}, predict follows the layouts of plain tensors and "
            f"leaves out their values, which is not enough for {cause}: ask about a smaller "
            "tensor, such as a clone of a slice"
        ) from None
    return hollow


def _rehearse(code: str, scope: dict[str, Any], allows: Callable[[str, list[Any]], bool]) -> None:
    class Guard(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if not allows(func.__name__, [*args, *(kwargs or {}).values()]):
                raise _TooLarge(f"this call of {func.__name__.strip('_')}")
            return func(*args, **kwargs or {})

    with suppress(Exception), Guard():  # an error may well be the answer
        eval(code, {**scope})


def _has_small_operands(operation: str, arguments: list[Any]) -> bool:
    tensors = [x for x in held_in(arguments, torch.Tensor) if not x.is_meta]
    return all(x.numel() * x.itemsize <= MOST_BYTES for x in tensors)


def _is_layout_only(operation: str, arguments: list[Any]) -> bool:
    if operation in ("__getitem__", "to"):  # unless they pick by value or change the device
        parts = [x for each in arguments[1:] for x in (each if type(each) is tuple else [each])]
        plain = int | slice | type(...) | None | torch.dtype | torch.memory_format
        return all(isinstance(part, plain) for part in parts)
    return operation in _LAYOUT_ONLY.split()


def _is_large(value: Any) -> bool:
    if isinstance(value, torch.nn.Module):
        return sum(x.nbytes for x in value.parameters() if not x.is_meta) > MOST_BYTES
    snapshot = Snapshot.of(value)
    snapshot.require_in_storage()
    largest = max(snapshot.nbytes, snapshot.storage.nbytes)
    return largest > MOST_BYTES and snapshot.storage.device != "meta"


def _copies(scope: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(scope, stand_ins([*scope.values()]), strict=True))


def _hollow(name: str, x: Any) -> Any:
    if isinstance(x, torch.Tensor) and not (x.is_quantized or x.is_conj() or x.is_neg()):
        return Snapshot.of(x).on_meta()
    if any(True for _ in held_in(x, _HOLDERS)):
        raise _TooLarge(f"the {type(x).__name__} {name}")
    return x
