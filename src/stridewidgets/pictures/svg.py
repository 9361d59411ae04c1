"""SVG primitives and the palette.

Colours sit in plain attributes, which every renderer understands. The classes beside them let a
widget's stylesheet follow the notebook's theme. Nothing is measured: widths come from the count of
characters in a monospace font.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from unicodedata import east_asian_width

from ..core.text import safe as safe

WIDTH = 680  # of the drawing area; with its margin, a picture fits a 700-pixel column
MARGIN = 10
FONT = "DejaVu Sans Mono,Menlo,Consolas,Liberation Mono,monospace"
ADVANCE = 0.605  # the widest character among those fonts, in ems

DIM_TONES = ("d0", "d1", "d2", "d3", "d4", "d5")
TONES = {
    "ink": "#1c2230",
    "muted": "#586174",
    "rule": "#8b93a3",
    "paper": "#ffffff",
    **dict(
        zip(
            DIM_TONES,
            ("#b3400f", "#1a5fb4", "#14724a", "#8a35ad", "#7d6200", "#b01e63"),
            strict=True,
        )
    ),
}
PILLS = {"good": "#d3f0dc", "warn": "#fde1d5", "plain": "#e4e8f0"}

Span = tuple[str, str]  # words and their tone


class Block(NamedTuple):
    """Markup drawn from the origin, with the room that it takes."""

    markup: str
    width: float
    height: float

    def at(self, x: float, y: float) -> str:
        return f'<g transform="translate({x:g} {y:g})">{self.markup}</g>'


def dim_tone(dim: int) -> str:
    return DIM_TONES[dim % len(DIM_TONES)]


@lru_cache(maxsize=4096)
def text_width(words: str, size: float = 13) -> float:
    wide = 0 if words.isascii() else sum(east_asian_width(char) in "WF" for char in words)
    return (len(words) + wide) * size * ADVANCE


def text(x: float, y: float, words: str, tone: str = "ink", attributes: str = "") -> str:
    return (
        f'<text x="{x:g}" y="{y:g}" class="{tone}" fill="{TONES[tone]}"{attributes}>'
        f"{safe(words)}</text>"
    )


def paragraph(
    spans: Iterable[Span], size: float = 13, bold: bool = False, width: float = WIDTH
) -> Block:
    """Coloured text, wrapped at spaces."""
    longest = int(width / text_width("m", size))
    lines: list[list[Span]] = [[]]
    used = widest = 0.0
    for words, tone in spans:
        fits = used + text_width(words, size) <= width
        for word in [words] if fits else re.findall(rf"[^ ]{{1,{longest}}} *| +", words):
            if used + text_width(word.rstrip(), size) > width:
                lines.append([])
                used = 0
            lines[-1].append((word, tone))
            used += text_width(word, size)
            widest = max(widest, used)
    leading, weight = round(size * 1.45), ' font-weight="bold"' * bold
    markup = "".join(
        f'<text y="{size + row * leading:g}" font-size="{size:g}"{weight} xml:space="preserve">'
        + "".join(
            f'<tspan class="{tone}" fill="{TONES[tone]}">{safe(word)}</tspan>'
            for word, tone in line
        )
        + "</text>"
        for row, line in enumerate(lines)
    )
    return Block(markup, min(widest, width), leading * len(lines))


def pill(words: str, mood: str = "plain") -> Block:
    """A short label on a rounded ground. `mood` is a key of PILLS."""
    width = round(text_width(words, 12)) + 16
    return Block(
        f'<rect width="{width}" height="20" rx="10" fill="{PILLS[mood]}"/>'
        f'<text x="8" y="14" font-size="12" fill="{TONES["ink"]}">{safe(words)}</text>',
        width,
        20,
    )


def stack(blocks: Iterable[Block], gap: float = 0) -> Block:
    """Blocks one below another."""
    parts, width, y = [], 0.0, 0.0
    for block in blocks:
        parts.append(block.at(0, y))
        width, y = max(width, block.width), y + block.height + gap
    return Block("".join(parts), width, max(y - gap, 0))


def flow(blocks: Iterable[Block], gap: float, row_gap: float, width: float = WIDTH) -> Block:
    """Blocks side by side, starting a new row when one is full."""
    parts, x, top, right, bottom = [], 0.0, 0.0, 0.0, 0.0
    for block in blocks:
        if x and x + block.width > width:
            x, top = 0, bottom + row_gap
        parts.append(block.at(x, top))
        right, bottom = max(right, x + block.width), max(bottom, top + block.height)
        x += block.width + gap
    return Block("".join(parts), right, bottom)


def document(block: Block, label: str) -> str:
    """A whole picture on its own paper, so that it reads in a dark notebook too."""
    width, height = round(block.width) + 2 * MARGIN, round(block.height) + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="12" role="img" '
        f'aria-label="{safe(label)}"><rect class="paper" width="{width}" height="{height}" '
        f'rx="6" fill="{TONES["paper"]}"/>{block.at(MARGIN, MARGIN)}</svg>'
    )
