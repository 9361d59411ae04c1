"""A storage as one line of slots, under the path of one tensor.

The line never wraps, because storage does not. When its slots get too narrow to hold a value, a
close-up below it shows a few at full size, and follows the walk.
"""

from dataclasses import dataclass
from math import ceil

from . import svg
from .arcs import draw_arcs
from .labels import value_label
from .panel import Panel
from .scene import Strip
from .svg import Block

_WIDEST = 46
_HOLLOW = f'fill="none" class="rule-line" stroke="{svg.TONES["rule"]}"'


@dataclass(frozen=True)
class Layer:
    """A strip as one tensor reads it. Only the live face holds the whole close-up."""

    static: Block
    live: Block
    reads: list[int | None]
    label_spots: list[tuple[int, int]]


def draw_layer(strip: Strip, number: int, panel: Panel) -> Layer:
    reads = strip.reads(panel)
    counts = [
        _times(count) if len(part) == 1 else ""
        for part, count in zip(strip.parts, reads, strict=True)
    ]
    texts = {*strip.labels, *counts, str(strip.snapshot.slots - 1)}
    needed = max(ceil(max(svg.text_width(words, 12) for words in texts)) + 6, 22)
    total = len(strip.parts)
    pitch = min(svg.WIDTH / max(total, 1), max(_WIDEST, needed))
    height = 42 if any(counts) else 30

    def coverage(at: int) -> float:
        """How much of a part is read: 0, 1, or a half for some or unknown."""
        count, length = reads[at], len(strip.parts[at])
        if count is None or (
            count and length > 1 and panel.layout.has_overlapping_steps is not False
        ):
            return 1 if count is not None and not panel.layout.has_gaps and _inside(at) else 0.5
        return count and (1 if count >= length * panel.layout.repeats else 0.5)

    def _inside(at: int) -> bool:
        return strip.parts[at][0] in panel.layout.span and strip.parts[at][-1] in panel.layout.span

    def full_size(at: int, width: float) -> str:
        part, middle = strip.parts[at], round(width / 2, 1)
        if len(part) > 1:
            body = _stretch(1, width - 2, height, coverage(at), strip.colours[at])
            body += svg.text(middle, height + 14, "⋯", "muted")
        else:
            read = reads[at] != 0
            paint = f'fill="{strip.colours[at]}"' if read else f'{_HOLLOW} stroke-dasharray="3 2"'
            label = strip.labels[at]
            body = f'<rect x="1" width="{width - 2:.1f}" height="{height}" rx="4" {paint}/>'
            body += (
                f'<text x="{middle}" y="19">{svg.safe(label)}</text>'
                if read
                else svg.text(middle, 19, label, "muted")
            )
            if counts[at]:
                body += f'<text x="{middle}" y="35" font-weight="bold">{counts[at]}</text>'
            body += svg.text(middle, height + 14, str(part.start), "muted")
        return f'<g transform="translate({at * width:.1f})" data-slot="{number}:{at}">{body}</g>'

    def narrow(at: int) -> str:
        x, width = at * pitch, pitch - (pitch > 4)
        if len(strip.parts[at]) > 1:
            body = _stretch(x, width, 22, coverage(at), strip.colours[at])
        else:
            paint = (
                f'fill="{strip.colours[at]}"'
                if reads[at] != 0
                else _HOLLOW
                if pitch > 4
                else 'fill="none"'
            )
            body = (
                f'<rect x="{x:.1f}" width="{width + 0.3 * (pitch <= 4):.1f}" height="22" {paint}/>'
            )
        return f'<g data-slot="{number}:{at}">{body}</g>'

    visited = [strip.part_at(position) for position in panel.positions]
    roomy = pitch >= needed
    floor = (height if roomy else 22) + 19
    arcs = draw_arcs(panel.hops, [(at + 0.5) * pitch for at in visited], pitch, floor)
    if roomy:
        line = "".join(full_size(at, pitch) for at in range(total))
    else:
        line = "".join(map(narrow, range(total))) + _ruler(strip, pitch)
    path = Block(f'<g class="path">{line}{arcs.markup}</g>', total * pitch, floor + arcs.below)
    path = Block(path.at(0, arcs.above), path.width, path.height + arcs.above)

    def face(close_up: list[Block]) -> Block:
        whole = svg.stack([path, *close_up], 4)
        attributes = f'class="slots" text-anchor="middle" fill="{svg.TONES["ink"]}"'
        return whole._replace(markup=f"<g {attributes}>{whole.markup}</g>")

    if roomy:
        return Layer(face([]), face([]), reads, arcs.label_spots)

    shown = min(int(svg.WIDTH // max(needed, 34)), total)
    width = svg.WIDTH / shown
    first = max(0, min((visited or [0])[0] - shown // 2, total - shown))
    frame = (
        f'<rect class="window ink-line" x="{first * pitch:.1f}" y="{arcs.above - 2}" rx="2" '
        f'width="{shown * pitch:.1f}" height="26" fill="none" stroke="{svg.TONES["ink"]}"/>'
    )
    path = path._replace(markup=path.markup + frame)

    def close_up(parts: range) -> list[Block]:
        markup = (
            f'<svg class="close-up" y="18" width="{svg.WIDTH}" height="{height + 21}" '
            f'viewBox="{first * width:.1f} -3 {svg.WIDTH} {height + 21}" data-shown="{shown}">'
            f"{''.join(full_size(at, width) for at in parts)}</svg>"
        )
        title = svg.text(0, 12, "close-up of the boxed slots", "muted", ' text-anchor="start"')
        return [Block(title + markup, svg.WIDTH, height + 39)]

    static, live = close_up(range(first, first + shown)), close_up(range(total))
    return Layer(face(static), face(live), reads, arcs.label_spots)


def _times(count: int | None) -> str:
    return "×?" if count is None else "" if count < 2 else f"×{value_label(count)}"


def _stretch(x: float, width: float, height: int, coverage: float, colour: str) -> str:
    """A thin bar for slots that are not drawn: full, half full or hollow."""
    place = f'x="{x:.1f}" width="{width:.1f}" y="{height / 2 - 4:g}"'
    outline = f'<rect {place} height="8" {_HOLLOW} stroke-width=".6"/>' * (coverage < 1)
    return outline + f'<rect {place} height="{8 * coverage:g}" fill="{colour}"/>' * (coverage > 0)


def _ruler(strip: Strip, pitch: float) -> str:
    """True positions under as many narrow slots as have room, the last one included."""
    marks, limit = [], svg.WIDTH + svg.MARGIN * 2.0
    last = len(strip.parts) - 1
    clear = -svg.MARGIN * 2.0
    for at in (last, *range(last)):
        part = strip.parts[at]
        begins_block = (
            strip.is_whole or at in (0, last) or len(strip.parts[at - 1]) > 1 or pitch < 3
        )
        if len(part) > 1 or not begins_block:
            continue
        x, half = (at + 0.5) * pitch, svg.text_width(str(part.start), 12) / 2
        middle = min(max(x, half), svg.WIDTH - half)
        if middle - half < clear or middle + half > limit:
            continue
        marks.append(f'<path d="M{x:.1f} 22v4" {_HOLLOW}/>')
        marks.append(svg.text(round(middle, 1), 37, str(part.start), "muted"))
        if at == last:
            limit = middle - half - 12
        else:
            clear = middle + half + 14
    return "".join(marks)
