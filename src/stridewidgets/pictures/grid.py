"""A tensor in index order: rows and columns, inside a box for each further dimension."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from math import ceil

from . import svg
from .cells import cell_group, draw_cell, room_for
from .palette import GREY, TONES, dim_tone
from .svg import Block

_TALLEST = 400
MOST_LABELLED = 256
_PADDING = 5
_HEADING = 16
_SMALL = [(18, 16), (11, 11)]  # cells with no room for a label


def fit_cells(
    shape: Sequence[int], labels: Sequence[str], names: Sequence[str]
) -> tuple[int, int] | None:
    """The largest width and height of a cell at which the grid fits."""
    needed = room_for(labels) + 2
    sizes = [(max(needed + 2, 32), 26)] if len(labels) <= 48 else []
    if len(labels) <= MOST_LABELLED:
        sizes.append((max(needed - 1, 21), 20))
    for size in sizes + _SMALL:
        room = _Grid(shape, names, size, "", None).boxes(0, svg.WIDTH)
        if room.width <= svg.WIDTH and room.height <= _TALLEST:
            return size
    return None


def lay_out(
    shape: Sequence[int],
    cells: Iterable[tuple[str, str]],
    key: str,
    names: Sequence[str],
    size: tuple[int, int],
    room: float = svg.WIDTH,
) -> Block:
    """Lay out `cells`, which come in index order, as `key.0`, `key.1`, ... Boxes wrap at `room`."""
    return _Grid(shape, names, size, key, iter(cells)).boxes(0, room)


class _Grid:
    """With no cells, only the room is worked out."""

    def __init__(
        self,
        shape: Sequence[int],
        names: Sequence[str],
        size: tuple[int, int],
        key: str,
        cells: Iterator[tuple[str, str]] | None,
    ) -> None:
        self.shape, self.names, self.size, self.key, self.cells = shape, names, size, key, cells

    def boxes(self, dim: int, room: float) -> Block:
        if dim >= len(self.shape) - 2:
            return self.matrix(dim)
        count = self.shape[dim]
        if count == 1:
            return svg.stack([self.heading(dim, 0), self.boxes(dim + 1, room)])
        if self.cells is None:
            return svg.flow([self.box(dim, count - 1, room)] * count, 6, 6, room)
        return svg.flow([self.box(dim, entry, room) for entry in range(count)], 6, 6, room)

    def heading(self, dim: int, entry: int) -> Block:
        words = f"{self.names[dim]} = {entry}"
        return Block(svg.text(0, 11, words, dim_tone(dim)), ceil(svg.text_width(words)), _HEADING)

    def box(self, dim: int, entry: int, room: float) -> Block:
        inside = svg.stack([self.heading(dim, entry), self.boxes(dim + 1, room - 2 * _PADDING)])
        width, height = inside.width + 2 * _PADDING, inside.height + 2 * _PADDING - 2
        frame = (
            f"<rect width='{width:g}' height='{height:g}' rx='6' fill='none' "
            f"stroke='{TONES[dim_tone(dim)]}' stroke-opacity='.5'/>"
        )
        return Block(frame + inside.at(_PADDING, _PADDING - 1), width, height)

    def matrix(self, dim: int) -> Block:
        rank, (across, down) = len(self.shape) - dim, self.size
        rows, columns = (1, 1, *self.shape[dim:])[-2:]
        left = ceil(svg.text_width(str(rows - 1))) + 5 if rank == 2 else 0
        top = 15 if rank else 0
        width, height = left + columns * across, top + rows * down
        if self.cells is None:
            return Block("", width, height)
        xs, ys = range(left, width, across), range(top, height, down)
        placed = zip(product(ys, xs), islice(self.cells, rows * columns), strict=True)
        if self.size in _SMALL:
            rest = f"h{across - 1}v{down - 1}h{1 - across}z' fill='"
            cells = [f"<path d='M{x} {y}{rest}{cell[1] or GREY}'/>" for (y, x), cell in placed]
        else:
            cells = [draw_cell(x, y, across - 2, down - 2, cell) for (y, x), cell in placed]
        markup = cell_group(self.key, cells)
        if rank:
            every = ceil((svg.text_width(str(columns - 1)) + 5) / across)
            spots = [(at, xs[at] + across // 2 - 1, 11) for at in range(0, columns, every)]
            markup += _numbers(spots, dim + rank - 1, "middle")
        if rank == 2:
            spots = [
                (at, left - 5, ys[at] + down // 2 + 3) for at in range(0, rows, ceil(13 / down))
            ]
            markup += _numbers(spots, dim, "end")
        return Block(markup, width, height)


def _numbers(spots: list[tuple[int, int, int]], dim: int, anchor: str) -> str:
    numbers = "".join(f"<text x='{x}' y='{y}'>{entry}</text>" for entry, x, y in spots)
    return f"<g text-anchor='{anchor}' fill='{TONES[dim_tone(dim)]}'>{numbers}</g>"
