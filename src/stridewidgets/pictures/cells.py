"""Cells, which hold one value each, and a storage as a strip of them."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from ..core.text import safe
from . import svg
from .palette import CELL_INK, TONES
from .svg import Block

_WIDEST = 40
_HEIGHT = 28
NARROWEST = 13  # that still holds a label turned on its side
_RULER = 17
_HOLLOW = f"fill='none' stroke='{TONES['rule']}' stroke-dasharray='3 2'"


class Cell(NamedTuple):
    label: str
    colour: str  # a fill from the palette, or "" for a hollow cell


class Strip(NamedTuple):
    """A drawn strip. Its slots reach from y = 0 to `height`, and their positions are below."""

    block: Block
    pitch: float
    height: int
    first: int

    def x(self, position: float) -> float:
        """The middle of a slot."""
        return (position - self.first + 0.5) * self.pitch


def room_for(labels: Iterable[str]) -> int:
    """The width of a cell that holds any of these labels."""
    return ceil(max(map(svg.text_width, set(labels)), default=0)) + 5


def draw_cell(
    x: float, y: float, width: float, height: float, cell: tuple[str, str], turn: bool = False
) -> str:
    """A cell with its label, for use inside `cell_group`."""
    label, colour = cell[0].replace("~", "≈"), cell[1]  # a small "~" passes for a minus
    fill, ink = (f"fill='{colour}'", "") if colour else (_HOLLOW, f" fill='{TONES['muted']}'")
    across, down = x + width / 2, y + height / 2
    if turn:
        place = f"transform='translate({across + 4:.4g} {down:.4g})rotate(-90)'"
    else:
        place = f"x='{across:.4g}' y='{down + 4:.4g}'"
    return (
        f"<g><rect x='{x:.4g}' y='{y:.4g}' width='{width:.4g}' height='{height:.4g}' rx='4' "
        f"{fill}/><text {place}{ink}>{safe(label)}</text></g>"
    )


def cell_group(key: str, cells: Iterable[str]) -> str:
    """Cells as one part, so that frames can name them `key.0`, `key.1`, ..."""
    return f"<g data-k='{key}' text-anchor='middle' fill='{CELL_INK}'>{''.join(cells)}</g>"


def slot_pitch(count: int, labels: Iterable[str], room: float) -> float:
    """How far apart slots are."""
    return min(room / max(count, 1), max(_WIDEST, room_for(labels) + 4))


def draw_strip(cells: Sequence[Cell], key: str, pitch: float, first: int = 0) -> Strip:
    """Slots in one line, which never wraps, because storage does not. `first` is a position.

    Labels that do not fit are turned on their side, and in still narrower slots are left out.
    """
    needed = room_for(cell.label for cell in cells)
    turn = NARROWEST <= pitch < needed
    height = max(needed + 2, _HEIGHT) if turn else _HEIGHT
    if pitch < NARROWEST:
        cells = [Cell("", cell.colour) for cell in cells]
    gap = min(2, pitch / 8)
    markup = cell_group(
        key,
        (
            draw_cell(at * pitch + gap / 2, 0, pitch - gap, height, cell, turn)
            for at, cell in enumerate(cells)
        ),
    )
    markup += draw_ruler(range(first, first + len(cells)), pitch, height)
    return Strip(Block(markup, len(cells) * pitch, height + _RULER), pitch, height, first)


def draw_ruler(positions: range, pitch: float, y: float) -> str:
    """The positions under slots that end at `y`: all of them, or as many round ones as fit."""
    width = svg.text_width(str(positions.stop - 1))
    rounds = (unit * 10**power for power in range(20) for unit in (1, 2, 5))
    every = next(n for n in rounds if n * pitch >= width + (4 if n == 1 else 14))
    ticks, numbers = "", ""
    for position in positions[-positions.start % every :: every]:
        x, half = (position - positions.start + 0.5) * pitch, svg.text_width(str(position)) / 2
        ticks += f"M{x:.4g} {y}v4"
        x = min(max(x, half), len(positions) * pitch - half)
        numbers += f"<text x='{x:.4g}' y='{y + 14}'>{position}</text>"
    marks = svg.path(ticks) if ticks and every > 1 else ""
    return f"{marks}<g text-anchor='middle' fill='{TONES['muted']}'>{numbers}</g>"
