"""The walk: tensors as grids, over the storages that they read."""

from collections.abc import Sequence

from . import svg
from .cells import Cell
from .grid import draw_grid
from .headings import draw_heading
from .palette import ramp
from .picture import Picture
from .subject import Subject


def draw(subjects: Sequence[Subject]) -> Picture:
    """Draw tensors over their storages."""
    panels, lines = [], []
    for number, subject in enumerate(subjects):
        layout = subject.snapshot.layout
        blocks = [draw_heading(subject.title, layout)]
        if 0 < layout.numel <= 512:
            positions = layout.positions([range(size) for size in layout.shape])
            cells = [Cell(str(at), ramp(at, subject.snapshot.slots)) for at in positions]
            blocks += filter(None, [draw_grid(layout.shape, cells, f"c{number}")])
        panels.append(svg.stack(blocks, 4))
        lines += [subject.title, str(layout)]
    return Picture("\n".join(lines), [panels])
