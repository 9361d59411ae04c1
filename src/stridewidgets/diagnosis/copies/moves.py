"""What the profiler saw, as plain values."""

from typing import Any, NamedTuple

import torch

from ...core.layout import Layout

# These move data without `copy_`.
SHUFFLES = {"pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "native_channel_shuffle"}
PADS = {f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)}
MOVERS = {"cat", "flip", "roll", "gather", "index_select", "im2col", *SHUFFLES, *PADS}


class Operand(NamedTuple):
    layout: Layout
    dtype: torch.dtype
    device: torch.device


class Node(NamedTuple):
    """The step of a backward pass in which something happened."""

    moment: int  # when it began
    number: int | None  # of the node whose forward line is to blame; None if another thread's


class Move(NamedTuple):
    """One call of `copy_` or of a data mover. Moments are on the `perf_counter_ns` clock."""

    path: tuple[str, ...]  # the operations in progress, outermost first, ending with this one
    operands: tuple[Operand, ...]
    arguments: tuple[Any, ...]  # a mover's numbers, and its tuples of them
    reshaped_to: tuple[int, ...] | None  # the shape of a view taken straight after the copy
    address: int  # of the storage that `copy_` read; 0 where there is none
    given: tuple[Layout, ...]  # the tensors that the outermost operation was given
    sources: tuple[int, ...]  # which of those lie in that storage
    host_ns: int
    device_ns: int
    moment: int
    node: Node | None


class Restride(NamedTuple):
    """A view that the forward code asked for, and that is not contiguous."""

    operation: str
    before: Layout
    after: Layout
    moment: int


class Piece(NamedTuple):
    """All that happened between a start of the profiler and its stop."""

    events: list[Move | Restride]  # in order
    host_ns: int
    device_ns: int
    open_operation: str | None  # one that had begun and not ended
