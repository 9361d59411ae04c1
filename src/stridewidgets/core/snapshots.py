"""Read a real tensor without changing it, moving it or keeping it alive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .arrays import Array, memory_of
from .layout import Layout

_STORED_AS = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}


@dataclass(frozen=True)
class Storage:
    """A block of memory. `key` tells storages apart, but only among those alive together."""

    key: int
    address: int
    nbytes: int
    device: str


@dataclass(frozen=True)
class Snapshot:
    """All that is known of a tensor except its values."""

    layout: Layout
    storage: Storage
    dtype: str
    itemsize: int

    @classmethod
    def of(cls, tensor: Array) -> "Snapshot":
        layout = Layout.of(tensor)
        owner, address, nbytes = memory_of(tensor)
        storage = Storage(id(owner), address, nbytes, str(tensor.device))
        return cls(layout, storage, str(tensor.dtype).removeprefix("torch."), tensor.itemsize)

    @property
    def nbytes(self) -> int:
        """The size of a contiguous copy."""
        return self.layout.numel * self.itemsize

    @property
    def slots(self) -> int:
        """The length of the storage, in elements of this dtype."""
        return self.storage.nbytes // self.itemsize

    def on_meta(self) -> torch.Tensor:
        """A tensor with this layout, over a storage of the same size that holds no values."""
        # Quantized tensors cannot live on the meta device, but the integers inside them can.
        layout, dtype = self.layout, getattr(torch, self.dtype.removeprefix("q"))
        slots = torch.empty(max(self.slots, layout.span.stop), dtype=dtype, device="meta")
        return slots.as_strided(layout.shape, layout.strides, layout.offset)

    def require_in_storage(self) -> None:
        """Refuse a tensor whose storage was shrunk or freed under it."""
        if self.layout.numel and self.layout.span.stop > self.slots:
            raise ValueError(
                f"this tensor reads up to position {self.layout.span.stop - 1}, but its storage "
                f"holds {self.slots} elements, as happens after the storage is resized or freed: "
                "restore the storage, or use Layout.of(tensor) for the strides alone"
            )


def stored_values(tensor: Array, positions: Sequence[int]) -> list[Any]:
    """The values at these storage positions. Only they leave the device."""
    if not positions:
        return []
    if isinstance(tensor, np.ndarray):
        # Slot 0 may lie before the array's first element, so step back to it.
        strided = np.lib.stride_tricks.as_strided
        offset, size = Layout.of(tensor).offset, tensor.itemsize
        first = strided(tensor, (offset + 1,), (-size,), writeable=False)[offset:]
        return list(strided(first, (max(positions) + 1,), (size,))[list(positions)].tolist())
    # Gathering bytes works for every dtype, and sees past the conjugate and negative flags.
    storage, size = tensor.untyped_storage(), tensor.itemsize
    slots = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    slots.set_(storage, 0, (storage.nbytes() // size, size), (size, 1))
    picked = slots[torch.tensor(positions, device=tensor.device)].cpu()
    try:
        return picked.view(_STORED_AS.get(tensor.dtype, tensor.dtype)).flatten().tolist()
    except RuntimeError:  # packed and raw-bit dtypes have no Python value
        return [bytes(row) for row in picked.tolist()]


def as_read(tensor: Array, stored: list[Any]) -> list[Any]:
    """Stored values as the tensor reports them: conj() and its .imag only set a flag."""
    if isinstance(tensor, torch.Tensor) and tensor.is_conj():
        stored = [value.conjugate() for value in stored]
    if isinstance(tensor, torch.Tensor) and tensor.is_neg():
        stored = [-value for value in stored]
    return stored
