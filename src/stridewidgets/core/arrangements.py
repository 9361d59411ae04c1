"""The layouts on which code that assumes contiguity goes wrong.

Each is a view of a contiguous tensor, its room. No two indices share a slot, and a kernel that
ignores strides still reads inside the room.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import EllipsisType

import torch

from .layout import Layout


@dataclass(frozen=True)
class Arrangement:
    """One way to lay out a shape.

    >>> gapped((2, 3)).code("x")
    'x.new_zeros(2, 3, 2)[..., 1].copy_(x)'
    """

    name: str
    room: tuple[int, ...]
    order: tuple[int, ...] = ()
    index: tuple[int | slice | EllipsisType, ...] = ()

    def view(self, room: torch.Tensor) -> torch.Tensor:
        if self.order:
            return room.permute(self.order)
        return room[self.index] if self.index else room

    def code(self, name: str) -> str:
        """An expression that gives the values of the tensor `name` this layout."""
        view = f"[{', '.join(map(_written, self.index))}]" if self.index else ""
        view = f".permute{self.order}" if self.order else view
        return f"{name}.new_zeros({', '.join(map(str, self.room)) or '()'}){view}.copy_({name})"


def contiguous(shape: Sequence[int]) -> Arrangement:
    return Arrangement("contiguous", tuple(shape))


def reordered(shape: Sequence[int]) -> Arrangement:
    """The first dimension moves fastest."""
    return Arrangement("reordered", tuple(shape)[::-1], order=tuple(range(len(shape)))[::-1])


def gapped(shape: Sequence[int]) -> Arrangement:
    """Every second slot."""
    return Arrangement("gapped", (*shape, 2), index=(..., 1))


def sliced(shape: Sequence[int], margins: Sequence[int]) -> Arrangement:
    """Whole rows, with a gap before each."""
    room = tuple(size + margin for size, margin in zip(shape, margins, strict=True))
    return Arrangement("sliced", room, index=tuple(slice(margin, None) for margin in margins))


def offset(shape: Sequence[int]) -> Arrangement:
    """Contiguous, but not at the start of the storage."""
    return Arrangement("offset", (2, *shape), index=(1,))


def channels_last(shape: Sequence[int]) -> Arrangement:
    batch, channels, *sides = shape
    order = (0, len(shape) - 1, *range(1, len(shape) - 1))
    return Arrangement("channels-last", (batch, *sides, channels), order=order)


def other_layouts(shape: Sequence[int]) -> list[Arrangement]:
    """Those that differ, for this shape, from the contiguous one and from each other.

    >>> [arrangement.name for arrangement in other_layouts((5,))]
    ['offset', 'gapped']
    """
    if 0 in shape:
        return []
    # Margins on every dimension would take 2 ** rank times the memory, for a shape of ones.
    margins = [int(dim >= len(shape) - 2) for dim in range(len(shape))]
    images = [channels_last(shape)] if len(shape) in (4, 5) else []
    ways = reordered(shape), offset(shape), gapped(shape), sliced(shape, margins)
    distinct: dict[object, Arrangement] = {}
    for each in (contiguous(shape), *images, *ways):
        layout = Layout.of(each.view(torch.empty(each.room, device="meta")))
        distinct.setdefault((layout.runs, layout.offset > 0), each)
    return [*distinct.values()][1:]


def _written(part: int | slice | EllipsisType) -> str:
    if isinstance(part, slice):
        return f"{part.start or ''}:"
    return "..." if part is ... else str(part)
