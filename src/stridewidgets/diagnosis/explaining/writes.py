"""Recognise a write, however it is spelled."""

from contextlib import suppress
from types import EllipsisType
from typing import Any

import numpy as np

from ...core.snapshots import Snapshot
from . import operations as ops
from .trace import Call, Value


def find_target(call: Call, live_args: tuple[Any, ...]) -> None:
    """Note on the call which tensor it is about to write to, and which part of it."""
    op = call.op
    in_place = op.endswith("_") and not op.endswith("__") and op not in ops.RELABELS
    if isinstance(call.kwargs.get("out"), Value):
        call.target = call.kwargs["out"]
    elif in_place or op in ops.IN_PLACE_OPERATORS or call.kwargs.get("inplace") is True:
        first = call.args[0] if call.args else call.source
        call.target = first if isinstance(first, Value) else None
    if call.target and op != "__setitem__":
        call.written = call.target.snapshot
    elif call.target and _is_basic_index(call.args[1]):
        with suppress(IndexError, TypeError, ValueError):  # the call itself is about to say so
            call.written = Snapshot.of(live_args[0].detach()[live_args[1]])


def _is_basic_index(key: object) -> bool:
    """Is this index made of integers and slices only, so that it gives a view?"""
    return all(
        isinstance(part, int | np.integer | slice | EllipsisType | None)
        and not isinstance(part, bool)
        or isinstance(part, Value)
        and not part.layout.shape
        and part.snapshot.dtype == "int64"
        for part in (key if isinstance(key, tuple) else (key,))
    )


def ends_augmented_write(call: Call) -> bool:
    """`x[1:] += 1` ends by assigning the changed slice to itself, which does nothing."""
    new = call.args[-1] if call.op == "__setitem__" else None
    return isinstance(new, Value) and new.snapshot == call.written
