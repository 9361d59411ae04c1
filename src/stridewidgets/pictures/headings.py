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
        [("shape ", "muted"), *svg.by_dimension(layout.shape)],
        [
            ("strides ", "muted"),
            *svg.by_dimension(layout.strides),
            (f"  offset\xa0{layout.offset}", "muted"),
        ],
    )


def draw_heading(
    title: str, layout: Layout, notes: Sequence[str], axes: Sequence[Span], width: float
) -> Block:
    """A tensor's title, any notes, its kind of layout, its numbers, and its dimensions."""
    name = svg.paragraph([(title, "ink")], 14, bold=True, width=width)
    kind = svg.pill(kind_of(layout), "good" if layout.is_contiguous else "warn")
    numbers = [svg.paragraph(spans, 13, width=width) for spans in layout_spans(layout)]
    lines = [svg.flow(numbers, 14, 0, width)]
    if axes:
        lines.append(svg.paragraph(axes, width=width))
    top = svg.flow([name, *map(svg.pill, notes), kind], 8, 2, width)
    return svg.stack([top, svg.stack(lines)], 3)
