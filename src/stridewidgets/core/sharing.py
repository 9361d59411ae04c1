"""Whether two tensors have a byte in common."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from .arrays import Array
from .memory import same_memory
from .snapshots import Snapshot

# The question is NP-complete. This many candidates take NumPy's solver well under a second.
_MAX_WORK: Any = 1_000_000


def shares_memory(a: Array, b: Array) -> bool:
    """Do these tensors or arrays have a byte in common?

    >>> import torch
    >>> x = torch.arange(6)
    >>> shares_memory(x[:4], x[3:]), shares_memory(x[::2], x[1::2])
    (True, False)
    """
    answer = have_common_byte(Snapshot.of(a), Snapshot.of(b))
    if answer is None:
        raise ValueError(
            "these strides interleave too irregularly to decide quickly whether a byte is shared: "
            "assume that one is, or compare smaller slices"
        )
    return answer


def have_common_byte(a: Snapshot, b: Snapshot) -> bool | None:
    """`shares_memory` for snapshots taken together, or None where deciding takes too long."""
    if not (a.layout.numel and b.layout.numel and a.storage.nbytes and b.storage.nbytes):
        return False
    if not same_memory(a.storage, b.storage):
        return False
    try:
        return bool(np.shares_memory(_addresses(a), _addresses(b), max_work=_MAX_WORK))
    except np.exceptions.TooHardError:
        return None


def _addresses(snapshot: Snapshot) -> np.ndarray[Any, Any]:
    """An array over the same addresses, for the solver. Nothing may read from it."""
    layout, size = snapshot.layout, snapshot.itemsize
    moving = [(n, s * size) for n, s in zip(layout.shape, layout.strides, strict=True) if n > 1]
    interface = {
        "version": 3,
        "typestr": f"|V{size}",
        "data": ((snapshot.storage.address or 1) + layout.offset * size, True),  # 0 is refused
        "shape": tuple(n for n, stride in moving if stride),
        "strides": tuple(stride for _, stride in moving if stride),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
