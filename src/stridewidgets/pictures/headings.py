"""What is said above a tensor's grid."""

from collections.abc import Sequence

from ..core.layout import Layout
from ..core.wording import kind_of
from . import svg
from .svg import Block, Span

COLUMN = (svg.WIDTH - 28) / 2  # two fit side by side, and one fits a phone


def layout_spans(layout: Layout) -> tuple[list[Span], list[Span]]:
    """A layout in two lines, with each dimension in its colour."""
    return (
        [("shape   ", "muted"), *svg.by_dimension(layout.shape)],
        [
            ("strides ", "muted"),
            *svg.by_dimension(layout.strides),
            (f"  offset\xa0{layout.offset}", "muted"),
        ],
    )


def draw_heading(
    title: str, layout: Layout, notes: Sequence[str] = (), axes: Sequence[Span] = ()
) -> Block:
    """A tensor's title, its kind of layout, any notes, its numbers, and its dimensions."""
    pills = [svg.pill(kind_of(layout), "good" if layout.is_contiguous else "warn")]
    name = svg.paragraph([(title, "ink")], 14, bold=True, width=COLUMN)
    lines = [svg.paragraph(line, 13, width=COLUMN) for line in layout_spans(layout)]
    lines += [svg.paragraph(axes, width=COLUMN)] if axes else []
    top = svg.flow([name, *pills, *map(svg.pill, notes)], 8, 3, COLUMN)
    return svg.stack([top, svg.stack(lines)], 4)
