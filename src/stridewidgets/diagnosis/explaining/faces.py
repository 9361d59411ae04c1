"""An explanation as text and as a picture. Both are made from the same rows and remarks."""

import re
from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

from ...core.layout import Layout
from ...pictures import svg
from ...pictures.subject import Subject

_COLUMNS = 88
_SIZE = 13
_CHAR = svg.text_width("m", _SIZE)
_GUTTER = 70  # holds the pills
_ROOM = int((svg.WIDTH - _GUTTER) / _CHAR)  # characters to the right of the gutter
_MOODS = {"view": "good", "fix": "good", "copy": "warn", "error": "warn", "hazard": "warn"}


class Row(NamedTuple):
    """A tensor or a step. `broken` names two dimensions that a later step needed to merge."""

    tag: str
    label: str
    layout: Layout | None = None
    reason: str = ""
    broken: tuple[int, int] | None = None


class Remark(NamedTuple):
    """A hazard, a note or a fix."""

    tag: str
    title: str
    words: str


def as_text(headline: Row, rows: Sequence[Row], remarks: Sequence[Remark]) -> str:
    lines = [f"{headline.tag}: {headline.label}" if headline.tag else headline.label]
    width = _label_width(rows, 30)
    for row in rows:
        layout = str(row.layout or "").removesuffix("  offset 0")
        if len(row.label) > width and layout:
            lines += [f"{row.tag:7} {row.label}", f"{'':7} {'':{width}}  {layout}"]
        elif row.label:
            lines.append(f"{row.tag:7} {row.label:{width}}  {layout}".rstrip())
        lines += [" " * 10 + line for line in _wrapped(row.reason, _COLUMNS - 10)]
    for tag, title, words in remarks:
        indent = "  " * bool(title)
        body = [title] * bool(title) + [indent + line for line in _wrapped(words, _COLUMNS - 10)]
        lines += [f"{tag * (at == 0):7} {line}" for at, line in enumerate(body)]
    return "\n".join(lines)


def as_block(
    headline: Row, rows: Sequence[Row], remarks: Sequence[Remark], subject: Subject | None
) -> svg.Block:
    if subject:  # the drawing has the headline already
        from ...pictures.drawing import draw

        blocks = [draw([subject]).block]
    else:
        title = _prose(headline.label, "ink", bold=True)
        blocks = [_tagged(headline.tag, title)]
    blocks += [_rule(), _table(rows)] if rows else []
    blocks += [_rule()] if remarks else []
    for at, (tag, title_words, words) in enumerate(remarks):
        parts = [_prose(title_words, "ink", bold=True)] if title_words else []
        parts.append(_prose(words, "muted" if tag in ("fix", "tip") else "ink"))
        again = at > 0 and tag == remarks[at - 1].tag == "note"
        blocks.append(_tagged("" if again else tag, svg.stack(parts)))
    return svg.stack(blocks, gap=7)


def _table(rows: Sequence[Row]) -> svg.Block:
    """One row a step, with shapes and strides in columns where they fit."""
    layouts = [row.layout for row in rows if row.layout]
    shapes = max((len(str(layout.shape)) for layout in layouts), default=0)
    shapes = max(shapes, len("shape")) + 2
    strides = max((len(str(layout.strides)) for layout in layouts), default=0)
    strides = max(strides, len("strides, by run")) + 2
    offsets = max((len(str(layout.offset)) for layout in layouts if layout.offset), default=0)
    needed = shapes + strides + (max(offsets, len("offset")) if offsets else 0)
    if needed > _ROOM:  # a very high rank: wrap the numbers as plain words
        rows = [Row(r.tag, r.label, None, f"{r.layout or ''}\n{r.reason}".strip()) for r in rows]
        layouts, needed = [], 0
    left = min(_label_width(rows, _ROOM - needed - 2) + 2, _ROOM - needed)
    x_shape, x_strides, x_offset = (_CHAR * (left + n) for n in (0, shapes, shapes + strides))
    blocks = []
    if layouts:
        titles = {
            x_shape: "shape",
            x_strides: "strides, by run",
            x_offset: "offset" * bool(offsets),
        }
        heads = (svg.text(x, 9, word, "muted", ' font-size="11"') for x, word in titles.items())
        blocks.append(_tagged("", svg.Block("".join(heads), svg.WIDTH - _GUTTER, 8)))
    for row in rows:
        parts = [_prose(row.label, "ink", bold=True)]
        if row.layout:
            numbers = _numbers(row.layout.shape, x_shape) + _numbers(row.layout.strides, x_strides)
            numbers += _brackets(row.layout, x_strides, row.broken)
            numbers += svg.text(x_offset, _SIZE, str(row.layout.offset)) if offsets else ""
            numbers = f'<g font-size="{_SIZE}">{numbers}</g>'
            if svg.text_width(row.label, _SIZE) <= x_shape - _CHAR:
                numbers += parts.pop().markup
            parts.append(svg.Block(numbers, svg.WIDTH - _GUTTER, 23))
        if row.reason:
            parts.append(_prose(row.reason, "ink" if row.tag in ("copy", "error") else "muted"))
        blocks.append(_tagged(row.tag, svg.stack(parts)))
    return svg.stack(blocks, gap=6)


def _starts(numbers: Sequence[int], x: float) -> list[float]:
    """Where each number of a printed tuple begins."""
    return [x + found.start() * _CHAR for found in re.finditer(r"-?\d+", str(tuple(numbers)))]


def _numbers(numbers: Sequence[int], x: float) -> str:
    """A tuple with each entry in its dimension's colour."""
    markup, dim = "", 0
    for piece in re.finditer(r"(-?\d+)|[(),]+", str(tuple(numbers))):
        tone = svg.dim_tone(dim) if piece[1] else "muted"
        markup += svg.text(round(x + piece.start() * _CHAR, 1), _SIZE, piece[0], tone)
        dim += bool(piece[1])
    return markup


def _brackets(layout: Layout, x: float, broken: tuple[int, int] | None) -> str:
    """A bracket under the strides of each run, and a bar at the boundary that mattered."""
    starts = _starts(layout.strides, x)
    markup = ""
    for run in layout.runs if layout.numel else ():
        last = run.dims[-1]
        left, right = starts[run.dims[0]], starts[last] + len(str(layout.strides[last])) * _CHAR
        markup += (
            f'<path d="M{left - 1:.1f} 15.5v3.5H{right + 1:.1f}v-3.5" fill="none" '
            f'stroke="{svg.TONES["rule"]}"/>'
        )
    if broken:
        middle = starts[broken[1]] - _CHAR * 0.7
        markup += f'<path d="M{middle:.1f} 0v22" stroke="#d1242f" stroke-width="2"/>'
    return markup


def _prose(words: str, tone: str, bold: bool = False) -> svg.Block:
    """Wrapped text, in which "dim 2" takes that dimension's colour."""
    lines = []
    # A wide character takes the room of two.
    room = _ROOM if svg.text_width(words, _SIZE) <= len(words) * _CHAR + 1 else _ROOM // 2
    for line in _wrapped(words, room):
        pieces = re.split(
            r"(?:(?<=\bdims )|(?<=\bdims \d and )|(?<=\bdims \d to ))(\d+)|\b(dim \d+)", line
        )
        spans = [
            (piece, svg.dim_tone(int(piece.removeprefix("dim "))) if at % 3 else tone)
            for at, piece in enumerate(pieces)
            if piece
        ]
        lines.append(svg.paragraph(spans, _SIZE, bold))
    return svg.stack(lines)


def _tagged(tag: str, body: svg.Block) -> svg.Block:
    if tag in ("", "note"):
        mark = svg.text(8, _SIZE, tag, "muted") if tag else ""
    else:
        mark = svg.pill(tag, _MOODS.get(tag, "plain")).at(0, -1)
    return svg.Block(mark + body.at(_GUTTER, 0), _GUTTER + body.width, body.height)


def _rule() -> svg.Block:
    line = f'<path d="M0 .5H{svg.WIDTH}" stroke="{svg.PILLS["plain"]}"/>'
    return svg.Block(line, svg.WIDTH, 2)


def _label_width(rows: Sequence[Row], most: int) -> int:
    return max((len(row.label) for row in rows if row.layout and len(row.label) <= most), default=0)


def _wrapped(words: str, width: int) -> list[str]:
    # A no-break space keeps "dim 2" and "4 KiB" together, but only while wrapping.
    glued = r"\b(?:dim|stride|size|has) -?\d|\d (?:bytes?|[KMGTPE]iB)\b"
    lines = re.sub(glued, lambda found: found[0].replace(" ", "\xa0"), words).splitlines()
    parts = (part for line in lines for part in wrap(line, width, break_on_hyphens=False))
    return [part.replace("\xa0", " ") for part in parts]
