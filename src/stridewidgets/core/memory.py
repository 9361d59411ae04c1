"""What "the same memory" means, and the only code that reads values out of a buffer."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .arrays import Array, memory_of
from .layout import Layout
from .snapshots import Snapshot, Storage

_STORED_AS = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}


def same_memory(a: Storage, b: Storage) -> bool:
    """Do the address ranges of two storages, alive together, intersect?

    Two storages can lie over one buffer, as an array and `torch.from_numpy` of it do.
    """
    if a.key == b.key:
        return True
    # Only on these devices do addresses locate bytes. All meta storages sit at 0, for example.
    if a.device != b.device or not a.device.startswith(("cpu", "cuda")):
        return False
    return max(a.address, b.address) < min(a.address + a.nbytes, b.address + b.nbytes)


@dataclass(frozen=True)
class Placed:
    """A tensor in the memory that it shares with others. It keeps that memory alive.

    `snapshot` counts positions from the start of that memory, which can lie before the start of
    the tensor's own storage. Tensors in the same memory have the same `snapshot.storage.key`.
    """

    tensor: Array
    snapshot: Snapshot
    sharers: tuple[Array, ...]

    def stored(self, positions: Sequence[int]) -> list[Any]:
        """The values at these positions, as the dtype of this tensor."""
        return _read(self.tensor, self.snapshot.storage, self.sharers, positions)


def pooled(tensors: Sequence[Array]) -> list[Placed]:
    """Each tensor, placed in the whole stretch of memory that it and its sharers cover."""
    snapshots = [Snapshot.readable(tensor) for tensor in tensors]
    pools: list[list[int]] = []
    for at, snapshot in enumerate(snapshots):
        met = [
            p for p in pools if any(same_memory(snapshot.storage, snapshots[i].storage) for i in p)
        ]
        pools = [pool for pool in pools if pool not in met] + [sorted(sum(met, [at]))]
    placed = {}
    for pool in pools:
        storages = [snapshots[at].storage for at in pool]
        low = min(storage.address for storage in storages)
        high = max(storage.address + storage.nbytes for storage in storages)
        for at, own in zip(pool, storages, strict=True):
            snapshot, layout = snapshots[at], snapshots[at].layout
            before, spare = divmod(own.address - low, snapshot.itemsize)
            whole = Storage(storages[0].key, low + spare, high - low - spare, own.device)
            if before:
                layout = Layout(layout.shape, layout.strides, layout.offset + before)
            snapshot = replace(snapshot, layout=layout, storage=whole)
            placed[at] = Placed(tensors[at], snapshot, tuple(tensors[i] for i in pool))
    return [placed[at] for at in range(len(tensors))]


def stored_values(tensor: Array, positions: Sequence[int]) -> list[Any]:
    """The values at these positions of a tensor's own storage. Only they leave the device."""
    return _read(tensor, Snapshot.of(tensor).storage, [tensor], positions)


def as_read(tensor: Array, stored: list[Any]) -> list[Any]:
    """Stored values as the tensor reports them: conj() and its .imag only set a flag."""
    if isinstance(tensor, torch.Tensor) and tensor.is_conj():
        stored = [value.conjugate() for value in stored]
    if isinstance(tensor, torch.Tensor) and tensor.is_neg():
        stored = [-value for value in stored]
    return stored


def _read(
    tensor: Array, storage: Storage, sharers: Sequence[Array], positions: Sequence[int]
) -> list[Any]:
    if not len(positions):
        return []
    size = tensor.itemsize
    if min(positions) < 0 or max(positions) >= storage.nbytes // size:
        raise IndexError(
            f"positions {min(positions)} to {max(positions)} are not all in a storage of "
            f"{storage.nbytes // size} slots"
        )
    if isinstance(tensor, np.ndarray) and tensor.dtype.hasobject:  # pointers, not bytes to copy
        return list(memory_of(tensor)[0].ravel("K")[list(positions)].tolist())
    # Gathering bytes works for every dtype, and sees past the conjugate and negative flags.
    wanted = np.array(positions)[:, None] * size + np.arange(size)
    found = np.zeros(wanted.shape, np.uint8)
    for owner, address, nbytes in map(memory_of, sharers):
        places = wanted + (storage.address - address)
        inside = (places >= 0) & (places < nbytes)
        if storage.device == "cpu":
            buffer = (ctypes.c_ubyte * nbytes).from_address(address)
            found[inside] = np.frombuffer(memoryview(buffer), np.uint8)[places[inside]]
        else:
            flat = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(owner)
            found[inside] = flat[torch.from_numpy(places[inside])].cpu().numpy()
    if isinstance(tensor, np.ndarray):
        return list(found.view(tensor.dtype).ravel().tolist())
    try:
        dtype = _STORED_AS.get(tensor.dtype, tensor.dtype)
        return torch.from_numpy(found).view(dtype).flatten().tolist()
    except RuntimeError:  # packed and raw-bit dtypes have no Python value
        return [bytes(row) for row in found.tolist()]
