"""The colours. Pictures hold the light ones, and `theme_css` lets a live one follow the page."""

from collections.abc import Sequence
from functools import cache

DIM_TONES = ("d0", "d1", "d2", "d3", "d4", "d5")
_LIGHT_AND_DARK = {
    "ink": ("#1c2230", "#eef1f6"),
    "muted": ("#586174", "#b0b8c7"),
    "rule": ("#8b93a3", "#7d8696"),
    "soft": ("#eceff4", "#2e333d"),
    "paper": ("#ffffff", "var(--jp-layout-color0,#1b1d22)"),
    "bad": ("#cc1430", "#ff8590"),
    "d0": ("#a85400", "#ffb05e"),
    "d1": ("#1a5fb4", "#86baff"),
    "d2": ("#14724a", "#66d6a2"),
    "d3": ("#8a35ad", "#daa2f5"),
    "d4": ("#006f80", "#5fd4e6"),
    "d5": ("#a82a72", "#ff9ccf"),
}
TONES = {tone: light for tone, (light, _) in _LIGHT_AND_DARK.items()}

# Fills are pale in both themes, so that one dark ink reads on all of them.
CELL_INK = "#111"
GREY = "#d5d9e2"  # a cell whose colour would say nothing
PILLS = {"good": "#d3f0dc", "warn": "#fde1d5", "plain": "#e4e8f0"}
# For HTML with no stylesheet, which is all that an untrusted notebook keeps. They suit any theme.
EDGES = {"good": "#2e9e66", "warn": "#d9662e", "plain": TONES["rule"]}
TINTS = {
    "good": "rgba(46,158,102,0.25)",
    "warn": "rgba(230,100,40,0.25)",
    "plain": "rgba(128,138,160,0.2)",
    "rule": "rgba(128,138,160,0.4)",
}
_CHANNELS = ("#f79d98", "#9fdba0", "#9dbcf7")
_KINDS = ("#f8c88a", "#9dc8f2", "#b5e3a5", "#d5b0ec", "#f4ea8c", "#8fdcd4", "#f5abc8", "#cfc2b0")
# Lightness rises along the ramp, so order survives colour blindness.
_STOPS = ((176, 146, 200), (146, 170, 220), (128, 204, 206), (166, 226, 160), (248, 240, 132))
_SHADES = 64


def _shade(level: int) -> str:
    stop, blend = divmod(level / _SHADES * (len(_STOPS) - 1), 1)
    pairs = zip(_STOPS[int(stop)], _STOPS[int(stop) + 1], strict=True)
    return "#" + "".join(f"{round(low + (high - low) * blend):02x}" for low, high in pairs)


_RAMP = [*map(_shade, range(_SHADES))]


def dim_tone(dim: int) -> str:
    return DIM_TONES[dim % len(DIM_TONES)]


def ramp(at: int, count: int) -> str:
    """The fill of number `at` among `count` things in a row, such as a storage's slots."""
    return _RAMP[(_SHADES - 1) * at // (count - 1 or 1)]


def ramp_over(window: range, positions: Sequence[int]) -> list[str]:
    """The fill of each position, when the ramp runs across `window`."""
    start, top, last = window.start, _SHADES - 1, len(window) - 1 or 1
    return [_RAMP[top * (at - start) // last] for at in positions]


def kind_colour(at: int, count: int) -> str:
    """The fill of one entry of a dimension. Three entries are red, green and blue."""
    if count == len(_CHANNELS):
        return _CHANNELS[at]
    return _KINDS[at] if count <= len(_KINDS) else ramp(at, count)


@cache
def theme_css() -> str:
    """Each tone as a variable and a class, and rules that repaint SVG drawn in that tone."""
    light, dark = (
        ";".join(f"--{tone}:{pair[theme]}" for tone, pair in _LIGHT_AND_DARK.items())
        for theme in (0, 1)
    )
    # prefers-color-scheme does not follow a notebook's own theme.
    in_the_dark = ":is([data-jp-theme-light=false],.vscode-dark,html[theme=dark])"
    return f".sw{{{light}}}{in_the_dark} .sw{{{dark};color-scheme:dark}}" + "".join(
        f".sw .{tone}{{color:var(--{tone})}}.sw [fill='{colour}']{{fill:var(--{tone})}}"
        f".sw [stroke='{colour}']{{stroke:var(--{tone})}}"
        for tone, colour in TONES.items()
    )
