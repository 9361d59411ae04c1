"""Draw timings with matplotlib. With no pyplot, no figure or setting outlives a call."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..pictures.palette import TONES
from ..pictures.svg import text_width
from .formats import format_seconds
from .sheets import PLOT_TEXT, PLOT_WIDTH, Bars, Curves, Sheet, typeset

_STYLE = {
    "font.family": "monospace",  # so that labels can be spaced without being measured
    "font.size": PLOT_TEXT,  # a point is drawn as one CSS pixel
    "axes.titlesize": PLOT_TEXT,
    "text.parse_math": False,
    "text.color": TONES["ink"],
    "axes.edgecolor": TONES["rule"],
    "axes.labelcolor": TONES["ink"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": TONES["muted"],
    "ytick.color": TONES["muted"],
}
_WHOLE_WIDTH, _PLOT_HEIGHT, _LINE = 900, 260, 20


def plot_png(body: Curves) -> bytes:
    """A sweep's axes alone, at twice the size at which a notebook shows them."""
    buffer = io.BytesIO()
    with _figure(PLOT_WIDTH, _PLOT_HEIGHT, buffer) as figure:
        _curves(figure.add_subplot(), body, PLOT_WIDTH - 90)
    return buffer.getvalue()


def whole_png(sheets: Sequence[Sheet]) -> bytes:
    """Sheets one below another, with all their words."""
    heights = [
        2 * _LINE * (len(body.bars) + 4)
        if isinstance(body, Bars)
        else _PLOT_HEIGHT + _LINE * (len(body.curves) + 4)
        for *_, body in sheets
    ]
    buffer = io.BytesIO()
    with _figure(_WHOLE_WIDTH, sum(heights), buffer) as figure:
        grid = figure.add_gridspec(len(sheets), height_ratios=heights)
        for row, (heading, conditions, body) in enumerate(sheets):
            axes = figure.add_subplot(grid[row])
            axes.set_title(f"{heading}\n{conditions}", loc="left")
            if isinstance(body, Bars):
                _bars(axes, body)
            else:
                _curves(axes, body, _WHOLE_WIDTH / 2)
                titles = [_wrapped(curve.title, 24) for curve in body.curves]
                axes.legend(axes.lines, titles, loc="upper left", bbox_to_anchor=(1, 1))
    return buffer.getvalue()


@contextmanager
def _figure(width: int, height: int, buffer: io.BytesIO) -> Iterator[Figure]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width / 72, height / 72), dpi=144, layout="constrained")
        yield figure
        figure.savefig(buffer, format="png", metadata={"Software": None})


def _wrapped(words: str, width: int, lines: int = 2) -> str:
    return textwrap.fill(words, width, max_lines=lines, placeholder="...")


def _bars(axes: Axes, body: Bars) -> None:
    cells, seconds, tones = zip(*body.bars, strict=True)
    places = range(len(cells))
    axes.barh(places, seconds, color=[TONES[tone] for tone in tones])
    axes.set_yticks(places, [_wrapped(row[0], 24) for row in cells])
    units = [(" GB/s" if name == "GB/s" else "") for name in body.header[1:]]
    figures = [
        "  ".join(typeset(cell) + unit for cell, unit in zip(row[1:], units, strict=True) if cell)
        for row in cells
    ]
    axes.secondary_yaxis("right").set_yticks(places, figures)
    axes.set(xticks=[], xlabel=_wrapped(body.verdict, 60, 3))
    axes.invert_yaxis()


def _curves(axes: Axes, body: Curves, width: float) -> None:
    numeric = all(isinstance(value, Real) for value in body.values)
    places = [float(value) if numeric else float(at) for at, value in enumerate(body.values)]
    for curve in body.curves:
        points = sorted(curve.points, key=lambda point: places[point[0]])
        xs, timings = [places[at] for at, _ in points], [timing for _, timing in points]
        shape = "--" if curve.number is None else "-" + "os^Dv"[curve.number % 5]
        axes.plot(xs, [t.median for t in timings], shape, color=curve.colour, markersize=5)
        lows, highs = [t.low for t in timings], [t.high for t in timings]
        axes.fill_between(xs, lows, highs, color=curve.colour, alpha=0.2, linewidth=0)
    if 0 < 8 * min(places) <= max(places):
        axes.set_xscale("log")
    axes.set(yscale="log", xlabel=_wrapped(body.name, 30, 1))
    # The axis spans the values still to come, so that a running sweep fills in.
    axes.update_datalim([(min(places), 1), (max(places), 1)], updatey=False)
    axes.autoscale_view()
    words = [str(value).removeprefix("torch.")[:20] for value in body.values]
    _value_ticks(axes, dict(zip(places, words, strict=True)), width)
    _time_ticks(axes)
    axes.minorticks_off()
    axes.grid(color=TONES["rule"], alpha=0.25)


def _value_ticks(axes: Axes, labels: dict[float, str], width: float) -> None:
    """Label the values that have room, starting from the largest. They may be unevenly spaced."""
    to_fraction = axes.transScale + axes.transLimits
    kept: dict[float, str] = {}
    edge = float("inf")
    for place in sorted(labels, reverse=True):
        x, half = (
            to_fraction.transform((place, 1))[0] * width,
            text_width(labels[place], PLOT_TEXT) / 2,
        )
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
    words = [typeset(format_seconds(tick)).replace(".00", "").replace(".0", "") for tick in ticks]
    axes.set_yticks(ticks, words)
    axes.set_ylim(low, high)
