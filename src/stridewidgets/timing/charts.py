"""Draw timings with matplotlib. With no pyplot, no figure or setting outlives a call."""

import io
import textwrap
import warnings
from numbers import Real

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..pictures.svg import DIM_TONES, TONES, text_width
from .formats import format_seconds
from .results import CHART_WIDTH, Comparison, Result, Sweep, Timing

INK, MUTED, RULE = TONES["ink"], TONES["muted"], TONES["rule"]
LIVE, RECORDED, GRID = TONES["d1"], TONES["d2"], "#e4e8f0"
COLOURS = [TONES[tone] for tone in (DIM_TONES[1], DIM_TONES[0], *DIM_TONES[2:])]
STYLE = {
    "font.family": "monospace",  # so that text can be wrapped without being measured
    "font.size": 13,  # a point is drawn as one CSS pixel
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": RULE,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 11,
    "ytick.labelsize": 11,
}
PAD, LINE = 12, 18
ROOM = CHART_WIDTH - 2 * PAD
PLOT_HEIGHT, COLUMN = 220, 70


class Page:
    """A figure filled from the top down, in pixels. Its height is settled at the end."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=(CHART_WIDTH / 72, 1), dpi=144)
        self.axes = self.figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
        self.plots: list[tuple[Axes, float, float, float, float]] = []

    def text(
        self, x: float, y: float, words: str, room: float = ROOM, size: int = 13, **style: object
    ) -> float:
        """Write wrapped text below `y`, and return where it ends."""
        lines = textwrap.wrap(
            words, int(room / text_width("m", size)), max_lines=4, placeholder="…"
        )
        for row, line in enumerate(lines):
            self.axes.annotate(line, (x, y + row * LINE + 13), annotation_clip=False).set(
                size=size, **style
            )
        return y + LINE * max(len(lines), 1)

    def plot(self, x: float, y: float, width: float, height: float) -> Axes:
        axes = self.figure.add_axes((0, 0, 1, 1))
        self.plots.append((axes, x, y, width, height))
        return axes

    def png(self, total: float) -> bytes:
        self.figure.set_figheight(total / 72)
        self.axes.set(xlim=(0, CHART_WIDTH), ylim=(total, 0))
        for axes, x, y, width, height in self.plots:
            bottom = 1 - (y + height) / total
            axes.set_position((x / CHART_WIDTH, bottom, width / CHART_WIDTH, height / total))
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", metadata={"Software": None})
        return buffer.getvalue()


def png(result: Result) -> bytes:
    shown = [result, result.recording] if result.recording else [result]
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        page, y = Page(), float(PAD)
        for comparison in (each for each in shown if isinstance(each, Comparison)):
            y = _bars(page, y, comparison) + PAD
        if sweeps := [each for each in shown if isinstance(each, Sweep)]:
            y = _curves(page, y, sweeps) + PAD
        return page.png(y)


def _heading(page: Page, x: float, y: float, room: float, result: Result) -> float:
    colour = RECORDED if result.date else LIVE
    y = page.text(x, y, result.heading, room, color=colour, weight="bold")
    unbroken = (condition.replace(" ", "\N{NO-BREAK SPACE}") for condition in result.conditions)
    return page.text(x, y, ", ".join(unbroken), room, color=MUTED, size=12)


def _bars(page: Page, y: float, result: Comparison) -> float:
    """The table, with a bar on a linear scale between each label and its figures."""
    if result.date:
        page.axes.plot([PAD, CHART_WIDTH - PAD], [y, y], color=GRID, linewidth=1)
        y += PAD
    header, *rows = result.rows()
    rights = [CHART_WIDTH - PAD - COLUMN * column for column in reversed(range(len(header) - 1))]
    label_room = min(max(text_width(row[0] + " ") for row in rows), ROOM / 3)
    left, timings = PAD + label_room + 6, result.timings + result.ceilings
    scale = (rights[0] - COLUMN - left) / max(timing.high for timing in timings)
    y = _heading(page, PAD, y, ROOM, result)
    for right, word in zip(rights, header[1:], strict=True):
        page.text(right, y, word, ha="right", color=MUTED, size=12)
    y += LINE + 2
    for number, (timing, (label, *figures)) in enumerate(zip(timings, rows, strict=True)):
        is_case = number < len(result.timings)
        colour = (RECORDED if result.date else LIVE) if is_case else RULE
        page.axes.barh(y + 9, max(timing.median * scale, 1.5), 16, left, color=colour, alpha=0.75)
        page.axes.hlines(y + 9, left + timing.low * scale, left + timing.high * scale, color=INK)
        for right, figure in zip(rights, figures, strict=True):
            page.text(right, y, figure, ha="right", color=INK if is_case else MUTED)
        y = page.text(PAD, y, label, label_room, color=INK if is_case else MUTED) + 6
    return page.text(PAD, y + 2, result.verdict, weight="bold")


def _curves(page: Page, y: float, sweeps: list[Sweep]) -> float:
    """Sweeps side by side, each on its own axes, over one legend."""
    room = (CHART_WIDTH - PAD) / len(sweeps)
    lefts = [PAD + column * room for column in range(len(sweeps))]
    y = max(_heading(page, x, y, room - PAD, s) for x, s in zip(lefts, sweeps, strict=True)) + 8
    for x, result in zip(lefts, sweeps, strict=True):
        axes = page.plot(x + 52, y, room - 52 - 2 * PAD, PLOT_HEIGHT)
        _curve_axes(axes, result, room)
        if x == PAD:
            lines = axes.get_lines()
    y += PLOT_HEIGHT + 48
    for line in lines:
        (key,) = page.axes.plot([PAD + 4, PAD + 18, PAD + 32], [y + 9] * 3, markevery=[1])
        key.set(color=line.get_color(), marker=line.get_marker(), linestyle=line.get_linestyle())
        y = page.text(PAD + 42, y, str(line.get_gid()), ROOM - 42) + 2
    return y


def _curve_axes(axes: Axes, result: Sweep, room: float) -> None:
    numeric = all(isinstance(value, Real) for value in result.values)
    places = [float(v) if numeric else float(i) for i, v in enumerate(result.values)]
    series: dict[str, list[tuple[float, Timing]]] = {}
    for place, part in sorted(zip(places, result.parts, strict=False), key=lambda pair: pair[0]):
        for timing in part.timings:
            series.setdefault(result.title(timing), []).append((place, timing))
        for timing in part.ceilings:
            series.setdefault(f"{result.title(timing)} (ceiling)", []).append((place, timing))
    for number, (title, points) in enumerate(series.items()):
        xs, timings = zip(*points, strict=True)
        is_ceiling = title.endswith(" (ceiling)")
        colour = RULE if is_ceiling else COLOURS[number % len(COLOURS)]
        shape = "--" if is_ceiling else "-" + "os^Dv"[number % 5]
        axes.plot(xs, [t.median for t in timings], shape, color=colour, markersize=5, gid=title)
        lows, highs = [t.low for t in timings], [t.high for t in timings]
        axes.fill_between(xs, lows, highs, color=colour, alpha=0.2, linewidth=0)
    if 0 < 8 * min(places) <= max(places):
        axes.set_xscale("log")
    axes.set(yscale="log", xlabel=result.name)
    # The axis spans the values still to come, so that a running sweep fills in.
    axes.update_datalim([(min(places), 1), (max(places), 1)], updatey=False)
    axes.autoscale_view()
    words = [str(value).removeprefix("torch.") for value in result.values]
    _value_ticks(axes, dict(zip(places, words, strict=True)), room - 80)
    _time_ticks(axes)
    axes.minorticks_off()
    axes.grid(color=GRID)


def _value_ticks(axes: Axes, labels: dict[float, str], width: float) -> None:
    """Label the values that have room, starting from the largest. They may be unevenly spaced."""
    to_fraction = axes.transScale + axes.transLimits
    kept: dict[float, str] = {}
    edge = float("inf")
    for place in sorted(labels, reverse=True):
        x, half = to_fraction.transform((place, 1))[0] * width, text_width(labels[place], 11) / 2
        if x + half + 4 <= edge:
            kept[place], edge = labels[place], x - half
    axes.set_xticks(list(kept), list(kept.values()))


def _time_ticks(axes: Axes) -> None:
    """Round times, at most seven, on an axis tall enough not to magnify noise."""
    low, high = axes.get_ylim()
    stretch = max(6 * low / high, 1) ** 0.5
    low, high = low / stretch, high * stretch
    steps = (1, 2, 5) if high / low < 150 else (1,)
    ticks = [t for p in range(-9, 4) for step in steps if low <= (t := step * 10.0**p) <= high]
    words = [format_seconds(tick).replace(".00", "").replace(".0", "") for tick in ticks]
    axes.set_yticks(ticks, words)
    axes.set_ylim(low, high)
