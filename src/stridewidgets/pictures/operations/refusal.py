"""Why torch refuses a view: one stride is one straight line, and this walk leaves the line."""

from itertools import pairwise

from ...core.layout import Layout
from ...core.text import marked_up
from .. import svg
from ..arcs import arc
from ..labels import signed
from ..palette import TONES, dim_tone
from ..picture import Frame
from ..svg import Block
from .scenes import Painter, Scene, labelled, read_slots
from .steps import Step

_PLOT_WIDTH, _PLOT_HEIGHT = 250, 128


def needed_start(layout: Layout, inner: int) -> int:
    """Where the next row would have to start, for the walk to keep its pace."""
    return layout.offset + layout.stride_to_merge(inner)


def refusal_scene(painter: Painter, step: Step, outer: int, inner: int) -> Scene:
    (seen,) = step.sources
    layout = seen.layout
    size, stride, tone = layout.shape[inner], layout.strides[inner], dim_tone(inner)
    entries = [range(n if dim in (outer, inner) else 1) for dim, n in enumerate(layout.shape)]
    walk, needed = layout.positions(entries), needed_start(layout, inner)
    cells = Layout.row_major(layout.shape).positions(entries)
    row = "row" if inner == layout.runs[-1].dims[-1] else "block"
    strip = painter.strip("s", read_slots(seen))
    x, last, start = strip.x, walk[size - 1], walk[size]

    # Below the strip, a ruler of equal hops, which ends where the next row would have to start.
    y = strip.block.height + 6
    ticks = "".join(f"M{x(position):.4g} {y - 4}v8" for position in [*walk[:size], needed])
    ruler = svg.path(f"M{x(walk[0]):.4g} {y}H{x(needed):.4g}{ticks}", tone, 1.5)
    if abs(stride) * painter.pitch > svg.text_width(signed(stride)) + 4:
        for position in walk[:size]:
            ruler += svg.text(
                x(position + stride / 2), y + 15, signed(stride), tone, "middle", True
            )
    spot = svg.box(x(needed - 0.5), -2, painter.pitch, strip.height + 4)
    wish = f"equal hops would start the next {row} at {needed}"
    fact = f"the next {row} starts at {start}: a hop of {signed(start - last)}"
    width = max(strip.block.width, x(needed + 0.5), svg.text_width(wish), svg.text_width(fact))

    def note(x: float, y: float, words: str, tone: str) -> str:
        """Words centred on `x`, as far as the strip's ends allow."""
        length = svg.text_width(words)
        return svg.text(max(0, min(x - length / 2, width - length)), y, words, tone)

    ruler += svg.path(spot, tone, 2, dashed=True) + note(
        x(walk[0] + needed) / 2, y + 31, wish, tone
    )
    clash = svg.path(arc(x(last), x(start), -4, -16), "bad", 2)
    clash += note((x(last) + x(start)) / 2, -27, fact, "bad")
    markup = (
        strip.block.markup + svg.part(painter.key("r"), ruler) + svg.part(painter.key("c"), clash)
    )

    frames = []
    for at, position in enumerate(walk):
        marks = f"{painter.key('a', cells[at])} {painter.key('s', position)} {painter.key('p', at)}"
        hop = position - walk[at - 1]
        if at == 0:
            words = f"The walk starts at slot {position}."
            frames.append(Frame(words, marks, hide=f"{painter.key('r')} {painter.key('c')}"))
        elif at % size:
            words, show = f"A hop of {signed(hop)}, to slot {position}.", painter.key("r")
            frames.append(Frame(words, marks, show=show if at == size - 1 else ""))
        else:
            words = f"The next {row} starts with a hop of {signed(hop)}, not {signed(stride)}."
            frames.append(Frame(words, bad=marks, show=painter.key("c")))
    frames.append(Frame(marked_up(step.sentence)))
    along = "" if len(walk) == layout.numel else f", dims {outer} and {inner}"
    plot = _plot(painter, walk, size, needed, tone, f"reading order{along}")
    storage = labelled("storage", Block(markup, width, y + 36))
    return Scene(painter.panel("a", seen), plot, storage, 40, frames)


def _plot(
    painter: Painter, walk: list[int], size: int, needed: int, tone: str, across: str
) -> Block:
    """Position against reading order."""
    low, high = min(walk), max(*walk, needed)
    left, bottom = 24 + svg.text_width(str(high)), 26 + _PLOT_HEIGHT

    def point(at: int, position: int) -> tuple[float, float]:
        up = (position - low) / (high - low) * (_PLOT_HEIGHT - 12)
        return round(left + 10 + at * (_PLOT_WIDTH - 16) / (len(walk) - 1)), round(bottom - 8 - up)

    points = [*map(point, range(len(walk)), walk)]
    # The line that the first row sets, as far as the plot reaches.
    stride = walk[1] - walk[0]
    far = min(len(walk) - 1, (high - walk[0]) // stride if stride else len(walk))
    (x0, y0), (x1, y1) = points[size - 1], point(size, needed)
    lines = [
        svg.path("M{} {}L{} {}".format(*start, *end), tone if at % size else "bad", 2)
        for at, (start, end) in enumerate(pairwise(points), 1)
    ]
    radius = 3.5 if len(walk) <= 32 else 2
    dots = "".join(f"<circle cx='{x}' cy='{y}' r='{radius}'/>" for x, y in points)
    parts = [
        svg.paragraph([("one stride is one straight line", "ink")], 13, bold=True).markup,
        svg.path(f"M{left:g} 24V{bottom}h{_PLOT_WIDTH}"),
        *(svg.text(left - 4, point(0, p)[1] + 4, str(p), "muted", "end") for p in (low, high)),
        f"<g transform='rotate(-90)'>{svg.text(-90, 11, 'position', 'muted', 'middle')}</g>",
        svg.text(left + _PLOT_WIDTH / 2, bottom + 15, across, "muted", "middle"),
        svg.path(
            "M{} {}L{} {}".format(x0, y0, *point(far, walk[0] + far * stride)),
            tone,
            1.5,
            dashed=True,
        ),
        f"<circle cx='{x1}' cy='{y1}' r='4' fill='{TONES['paper']}' stroke='{TONES[tone]}'/>",
        *lines,
        f"<g data-k='{painter.key('p')}' fill='{TONES['ink']}'>{dots}</g>",
    ]
    return Block("".join(parts), left + _PLOT_WIDTH, bottom + 19)
