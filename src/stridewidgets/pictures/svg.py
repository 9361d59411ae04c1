"""SVG primitives.

Colours sit in plain attributes, which every renderer understands. Attributes are in single quotes,
which JSON need not escape. Nothing is measured: widths come from the count of characters in a
monospace font.
"""

import re
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple
from unicodedata import east_asian_width

from ..core.text import safe
from .palette import CELL_INK, PILLS, TONES, dim_tone

WIDTH = 680  # of the drawing area; with its margin, a picture fits a 700-pixel column
MARGIN = 10
FONT = "DejaVu Sans Mono,Menlo,Consolas,Liberation Mono,monospace"
SIZE = 12  # the smallest text; a live picture shrinks it to 10 pixels at most, and then scrolls
ADVANCE = 0.605  # the widest character among those fonts, in ems

_BOLD = " font-weight='bold'"

Span = tuple[str, str]  # words and their tone


class Block(NamedTuple):
    """Markup drawn from the origin, with the room that it takes."""

    markup: str
    width: float
    height: float

    def at(self, x: float, y: float) -> str:
        if not (x or y):
            return self.markup
        return f"<g transform='translate({x:g} {y:g})'>{self.markup}</g>"


def part(key: str, markup: str, hidden: bool = False) -> str:
    """Name markup, so that a frame can refer to it as `key` and to its children as `key.0`, ..."""
    style = " display='none'" if hidden else ""
    return f"<g data-k='{key}'{style}>{markup}</g>"


def text_width(words: str, size: float = SIZE) -> float:
    wide = 0 if words.isascii() else sum(east_asian_width(char) in "WF" for char in words)
    return (len(words) + wide) * size * ADVANCE


def text(
    x: float, y: float, words: str, tone: str = "ink", anchor: str = "", bold: bool = False
) -> str:
    """One line with its baseline at `y`. `anchor` is "middle" or "end"."""
    style = f" text-anchor='{anchor}'" if anchor else ""
    style += _BOLD if bold else ""
    return f"<text x='{x:.0f}' y='{y:.0f}' fill='{TONES[tone]}'{style}>{safe(words)}</text>"


def path(shape: str, tone: str = "rule", width: float = 1, dashed: bool = False) -> str:
    """A line. `shape` is SVG path data."""
    style = "" if width == 1 else f" stroke-width='{width:g}'"
    style += " stroke-dasharray='3 2'" if dashed else ""
    return f"<path d='{shape}' fill='none' stroke='{TONES[tone]}'{style}/>"


def box(x: float, y: float, width: float, height: float) -> str:
    """The path data of a rectangle."""
    return f"M{x:.4g} {y:.4g}h{width:.4g}v{height:.4g}h{-width:.4g}z"


def area(shape: str, colour: str) -> str:
    """A filled shape. `colour` is a tone or a fill."""
    return f"<path d='{shape}' fill='{TONES.get(colour, colour)}'/>"


def by_dimension(entries: Sequence[object], opening: str = "(", closing: str = ")") -> list[Span]:
    """A tuple whose entries have their dimensions' colours."""
    spans = [(opening, "muted")]
    for dim, entry in enumerate(entries):
        if dim:
            spans.append((", ", "muted"))
        spans.append((str(entry), dim_tone(dim)))
    return [*spans, (",)" if len(entries) == 1 and closing == ")" else closing, "muted")]


def html(spans: Iterable[Span]) -> str:
    """Coloured text for a caption, or for any other HTML inside a widget."""
    return "".join(
        safe(words) if tone == "ink" else f"<i class={tone}>{safe(words)}</i>"
        for words, tone in spans
    )


def paragraph(
    spans: Iterable[Span], size: float = SIZE, bold: bool = False, width: float = WIDTH
) -> Block:
    """Coloured text, wrapped at spaces."""
    lines, used, widest = [""], 0.0, 0.0
    for words, tone in spans:
        if used + (length := text_width(words, size)) <= width:
            lines[-1] += _span(words, tone)
            used += length
            widest = max(widest, used)
            continue
        run = ""
        for piece in re.findall(rf"[^ ]{{1,{int(width / text_width('m', size))}}} *| +", words):
            if used + text_width(piece.rstrip(), size) > width:
                lines[-1] += _span(run, tone)
                lines.append("")
                run, used = "", 0
            run += piece
            used += text_width(piece, size)
            widest = max(widest, used)
        lines[-1] += _span(run, tone)
    leading = round(size * 1.45)
    style = "" if size == SIZE else f" font-size='{size:g}'"
    style += _BOLD if bold else ""
    markup = "".join(
        f"<text y='{size + row * leading:g}' fill='{TONES['muted']}'{style} xml:space='preserve'>"
        f"{line}</text>"
        for row, line in enumerate(lines)
    )
    return Block(markup, ceil(min(widest, width)), leading * len(lines))


def _span(words: str, tone: str) -> str:
    if tone == "muted" or not words:
        return safe(words)
    return f"<tspan fill='{TONES[tone]}'>{safe(words)}</tspan>"


def pill(words: str, mood: str = "plain") -> Block:
    """A short label on a rounded ground. `mood` is a key of PILLS."""
    width = round(text_width(words)) + 16
    return Block(
        f"<rect width='{width}' height='20' rx='10' fill='{PILLS[mood]}'/>"
        f"<text x='8' y='14' fill='{CELL_INK}'>{safe(words)}</text>",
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
    width, height = ceil(block.width) + 2 * MARGIN, ceil(block.height) + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f"viewBox='0 0 {width} {height}' font-family='{FONT}' font-size='{SIZE}' role='img' "
        f"aria-label='{safe(label)}'><rect width='{width}' height='{height}' rx='6' "
        f"fill='{TONES['paper']}'/>{block.at(MARGIN, MARGIN)}</svg>"
    )
