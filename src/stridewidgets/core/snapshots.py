"""Read a real tensor without changing it, moving it or keeping it alive."""

from dataclasses import dataclass

import torch

from .arrays import Array, memory_of
from .layout import Layout


@dataclass(frozen=True)
class Storage:
    """A block of memory. `key` tells storages apart, but only among those alive together."""

    key: int
    address: int
    nbytes: int
    device: str

    @classmethod
    def of(cls, tensor: Array) -> "Storage":
        owner, address, nbytes = memory_of(tensor)
        return cls(id(owner), address, nbytes, str(tensor.device))


@dataclass(frozen=True)
class Snapshot:
    """All that is known of a tensor except its values."""

    layout: Layout
    storage: Storage
    dtype: str
    itemsize: int

    @classmethod
    def of(cls, tensor: Array) -> "Snapshot":
        layout, storage = Layout.of(tensor), Storage.of(tensor)
        return cls(layout, storage, str(tensor.dtype).removeprefix("torch."), tensor.itemsize)

    @classmethod
    def readable(cls, tensor: Array) -> "Snapshot":
        """Like `of`, for a tensor whose slots are about to be read or drawn."""
        snapshot = cls.of(tensor)
        snapshot.require_in_storage()
        return snapshot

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
