"""One tensor's part of a picture: which cells are drawn, how large, and what they say."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import ceil
from typing import NamedTuple

from ..core.layout import Layout
from ..core.memory import as_read, stored_values
from . import svg
from .eliding import MOST_WHOLE, Entries, elisions
from .grid import CellSize, draw_grid
from .labels import value_label
from .subject import Subject

_TALLEST_GRID = 480
_TALLEST_SHARED = 300  # for an elided grid that is not the only one


class Hop(NamedTuple):
    """The move from one drawn cell to the next."""

    dim: int  # the outermost dimension whose entry changes
    distance: int
    skipped: int  # elements passed over because they are not drawn


@dataclass(frozen=True)
class Panel:
    """The drawn cells of a subject, in index order."""

    subject: Subject
    entries: Entries
    size: CellSize
    positions: list[int]
    labels: list[str]

    @property
    def layout(self) -> Layout:
        return self.subject.snapshot.layout

    @cached_property
    def indices(self) -> list[tuple[int, ...]]:
        return list(product(*self.entries))

    @cached_property
    def ordinals(self) -> list[int]:
        """How many elements come before each cell in index order."""
        return Layout.row_major(self.layout.shape).positions(self.entries)

    @cached_property
    def hops(self) -> list[Hop]:
        indices, positions, ordinals = self.indices, self.positions, self.ordinals
        return [
            Hop(
                next(dim for dim, entry in enumerate(indices[at]) if entry != indices[at - 1][dim]),
                positions[at] - positions[at - 1],
                ordinals[at] - ordinals[at - 1] - 1,
            )
            for at in range(1, len(positions))
        ]


def fit_panel(subject: Subject, alone: bool) -> Panel:
    """The fullest drawing of a subject that stays readable."""
    layout = subject.snapshot.layout
    if layout.numel == 0:
        return Panel(subject, [[] for _ in layout.shape], CellSize(0, 0, 0), [], [])
    for panel in _candidates(subject):
        room = draw_grid(layout.shape, panel.entries, panel.size)
        tallest = (
            _TALLEST_GRID if alone or len(panel.positions) == layout.numel else _TALLEST_SHARED
        )
        if room.width <= svg.WIDTH and room.height <= tallest + 17 * len(layout.shape):
            break
    return panel


def _candidates(subject: Subject) -> Iterator[Panel]:
    layout = subject.snapshot.layout
    if layout.numel <= MOST_WHOLE:
        whole = [list(range(size)) for size in layout.shape]
        positions, labels, width = _read(subject, whole)
        sizes = [CellSize(max(width, 24), 22, 12), CellSize(20, 16, 0), CellSize(14, 14, 0)]
        if layout.numel <= 64:
            sizes.insert(0, CellSize(max(width + 4, 36), 30, 13))
        yield from (Panel(subject, whole, size, positions, labels) for size in sizes)
    for entries in elisions(layout.shape):
        positions, labels, width = _read(subject, entries)
        yield Panel(subject, entries, CellSize(max(width, 30), 22, 12), positions, labels)


def _read(subject: Subject, entries: Entries) -> tuple[list[int], list[str], int]:
    """The cells' positions and labels, and the width that labels and column numbers need."""
    positions = subject.snapshot.layout.positions(entries)
    if subject.tensor is None:
        labels = list(map(str, positions))
    else:
        values = as_read(subject.tensor, stored_values(subject.tensor, positions))
        labels = list(map(value_label, values))
    headings = [str(along[-1]) for along in entries[-1:]]
    widest = max(svg.text_width(label, 12) for label in {*labels, *headings})
    return positions, labels, ceil(widest) + 7
