"""A tensor in index order: rows and columns, inside a facet for each further dimension."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

from . import svg
from .eliding import Entries
from .svg import Block

_ELLIPSIS = 16  # the room between two entries that are not neighbours
_PADDING = 6
_HEADING = 17
_DOTS = ' font-size="17"'


@dataclass(frozen=True)
class CellSize:
    width: int
    height: int
    font: int  # 0 where cells are too small to hold their values


def draw_cell(size: CellSize, slot: str, colour: str, label: str) -> str:
    """The attributes and content of one cell's group; the grid supplies its place."""
    rounding = 4 if size.font else 2
    value = (
        f'<text x="{size.width / 2 - 1:g}" y="{size.height / 2 + 3.5:g}">{svg.safe(label)}</text>'
        if size.font
        else ""
    )
    return (
        f'data-slot="{slot}"><rect width="{size.width - 2}" height="{size.height - 2}" '
        f'rx="{rounding}" fill="{colour}"/>{value}'
    )


def draw_grid(
    shape: Sequence[int], entries: Entries, size: CellSize, cells: Iterator[str] | None = None
) -> Block:
    """Lay out `cells`, which come in index order. Without them, only the room is worked out."""

    def facets(dim: int, room: float) -> Block:
        if dim >= len(shape) - 2:
            return _matrix(entries[dim:], dim, size, cells)
        tone = svg.dim_tone(dim)
        if len(entries[dim]) == 1:
            rest = f" of 0…{shape[dim] - 1}" if shape[dim] > 1 else ""
            return svg.stack([_heading(f"dim {dim} = 0{rest}", tone), facets(dim + 1, room)])
        boxes = [
            _framed(
                svg.stack(
                    [_heading(f"dim {dim} = {entry}", tone), facets(dim + 1, room - 2 * _PADDING)]
                ),
                tone,
            )
            for entry in entries[dim]
        ]
        beside = 2 * boxes[0].width + _ELLIPSIS + 12 <= room
        if len(boxes) < shape[dim]:
            x, y, dots = (0, boxes[0].height / 2, "…") if beside else (boxes[0].width / 2, 11, "⋮")
            boxes.insert(-1, Block(svg.text(x, y, dots, tone, _DOTS), 11, 10))
        return svg.flow(boxes, 6, 6, room) if beside else svg.stack(boxes, 6)

    return facets(0, svg.WIDTH)


def _heading(words: str, tone: str) -> Block:
    return Block(svg.text(0, 11, words, tone), ceil(svg.text_width(words, 12)), _HEADING)


def _framed(block: Block, tone: str) -> Block:
    width, height = block.width + 2 * _PADDING, block.height + 2 * _PADDING - 2
    frame = (
        f'<rect width="{width:g}" height="{height:g}" rx="6" fill="none" class="{tone}-line" '
        f'stroke="{svg.TONES[tone]}" stroke-opacity=".55"/>'
    )
    return Block(frame + block.at(_PADDING, _PADDING - 1), width, height)


def _starts(entries: Sequence[int], origin: int, pitch: int) -> list[int]:
    """Where each entry begins, leaving room for an ellipsis where entries are left out."""
    starts = [origin]
    for before, entry in pairwise(entries):
        starts.append(starts[-1] + pitch + _ELLIPSIS * (entry > before + 1))
    return starts


def _matrix(entries: Entries, dim: int, size: CellSize, cells: Iterator[str] | None) -> Block:
    rows, columns = ([[0], [0]] + entries)[-2:]
    left = ceil(svg.text_width(str(rows[-1]), 12)) + 6 if len(entries) == 2 else 0
    xs = _starts(columns, left, size.width)
    ys = _starts(rows, 16 if entries else 0, size.height)
    width, height = xs[-1] + size.width, ys[-1] + size.height
    if cells is None:
        return Block("", width, height)

    column_tone, row_tone = svg.dim_tone(dim + len(entries) - 1), svg.dim_tone(dim)
    every = ceil((svg.text_width(str(columns[-1]), 12) + 5) / size.width)
    parts = []
    for at, (x, entry) in enumerate(zip(xs, columns, strict=True)):
        if entries and at % every == 0:
            parts.append(svg.text(x + size.width / 2 - 1, 11, str(entry), column_tone))
        if at and entry > columns[at - 1] + 1:
            parts.append(svg.text(x - _ELLIPSIS / 2 - 1, (ys[0] + height) / 2, "…", "muted", _DOTS))
    for at, (y, entry) in enumerate(zip(ys, rows, strict=True)):
        if left:
            middle = left - 6 - svg.text_width(str(entry), 12) / 2
            parts.append(svg.text(round(middle), y + size.height / 2 + 3, str(entry), row_tone))
        if at and entry > rows[at - 1] + 1:
            parts.append(svg.text((left + width) / 2 - 1, y - 3, "⋮", "muted", _DOTS))
    parts.append(f'<g class="cells" fill="{svg.TONES["ink"]}" font-size="{size.font}">')
    parts += [f'<g transform="translate({x} {y})" {next(cells)}</g>' for y in ys for x in xs]
    return Block(f'<g text-anchor="middle">{"".join(parts)}</g></g>', width, height)
