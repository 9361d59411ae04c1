"""The gate for user input: accept strided tensors and arrays, and refuse the rest by name."""

from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.lib.array_utils import byte_bounds

Array: TypeAlias = torch.Tensor | np.ndarray[Any, Any]


def read_strides(tensor: object) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    """Shape, strides and offset in elements, or an error that names the cause and the remedy."""
    if isinstance(tensor, torch.Tensor):
        _require_strided(tensor)
        return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
    if isinstance(tensor, np.ndarray):
        return _array_strides(tensor)
    raise TypeError(
        f"expected a torch.Tensor or a NumPy array, got {type(tensor).__name__}, which has no "
        "strides: make a tensor first, for example with torch.tensor(...)"
    )


def memory_of(tensor: Array) -> tuple[object, int, int]:
    """The object that owns the memory, with its first address and its length in bytes."""
    owner: Any = tensor
    while not isinstance(owner, torch.Tensor):
        base = owner.base
        if not isinstance(base, torch.Tensor | np.ndarray):
            # NumPy's as_strided puts a plain object between an array and its base.
            base = getattr(base, "base", None)
        if not isinstance(base, torch.Tensor | np.ndarray):
            low, high = byte_bounds(owner)
            return owner, low, (high - low) * (owner.size > 0)
        owner = base
    storage = owner.untyped_storage()
    return storage, storage.data_ptr(), storage.nbytes()


def _require_strided(tensor: torch.Tensor) -> None:
    # Sparse and mkldnn tensors answer .stride() with numbers that mean nothing, so ask first.
    if tensor.is_nested:
        raise TypeError(
            "a nested tensor has no single shape and strides: "
            "look at one of its parts, from tensor.unbind()"
        )
    if tensor.layout != torch.strided:
        raise TypeError(
            f"a {tensor.layout} tensor is not stored by strides: look at tensor.to_dense()"
        )
    if torch.nn.parameter.is_lazy(tensor):
        raise TypeError("a lazy parameter has no shape yet: run the module once first")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(
            f"a {type(tensor).__name__} wraps or imitates other tensors, so its strides describe "
            "no storage: look at the plain tensor inside it (to_local() for a DTensor)"
        )
    if tensor.dtype in (torch.quint4x2, torch.quint2x4):
        raise TypeError(
            f"{tensor.dtype} packs several elements into a byte: look at tensor.dequantize()"
        )
    try:
        tensor.untyped_storage().data_ptr()
    except RuntimeError:
        raise TypeError(
            "this tensor has no storage of its own, as happens inside torch.vmap and torch.func: "
            "look at it outside the transformed function"
        ) from None


def _array_strides(array: np.ndarray[Any, Any]) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    start = array.__array_interface__["data"][0] - memory_of(array)[1] if array.size else 0
    size = array.itemsize
    if size == 0 or any(step % size for step in (*array.strides, start)):
        raise ValueError(
            f"this array's byte strides {array.strides} and byte offset {start} are not whole "
            f"{size}-byte elements, as with a field of a record array: look at array.copy()"
        )
    return array.shape, tuple(step // size for step in array.strides), start // size
