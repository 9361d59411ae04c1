"""A storage as one line of slots, under the path of one tensor.

The line never wraps, because storage does not. When its slots get too narrow to hold a value, a
close-up below it shows a few at full size, and follows the walk.
"""

from math import ceil

from . import svg
from .arcs import draw_arcs
from .labels import value_label
from .scene import Scene
from .svg import Block

_WIDEST = 46
_NARROW_HEIGHT = 22
_HOLLOW = f'fill="none" class="rule-line" stroke="{svg.TONES["rule"]}"'


class Layer:
    """A strip as one tensor reads it."""

    def __init__(self, scene: Scene, walked: int) -> None:
        self.number, self.reads = scene.strip_of[walked], scene.reads[walked]
        self.strip = strip = scene.strips[self.number]
        self.panel = panel = scene.panels[walked]
        self.visited = list(map(strip.part_at, panel.positions))
        self.counts = [
            _times(count) if len(part) == 1 else ""
            for part, count in zip(strip.parts, self.reads, strict=True)
        ]
        texts = {*strip.labels, *self.counts, str(strip.snapshot.slots - 1)}
        self.needed = max(ceil(max(svg.text_width(words, 12) for words in texts)) + 6, 22)
        self.pitch = min(svg.WIDTH / max(len(strip.parts), 1), max(_WIDEST, self.needed))
        self.is_roomy = self.pitch >= self.needed
        self.height = 42 if any(self.counts) else 30

        floor = (self.height if self.is_roomy else _NARROW_HEIGHT) + 19
        centres = [(at + 0.5) * self.pitch for at in self.visited]
        self.arcs = draw_arcs(panel.hops, centres, self.pitch, floor)
        everything = range(len(strip.parts))
        if self.is_roomy:
            line = "".join(self._full_size(at, self.pitch) for at in everything)
        else:
            line = "".join(map(self._narrow, everything)) + self._ruler()
        self.path = Block(
            f'<g class="path" transform="translate(0 {self.arcs.above})">'
            f"{line}{self.arcs.markup}</g>",
            len(everything) * self.pitch,
            self.arcs.above + floor + self.arcs.below,
        )

    def draw(self, live: bool) -> Block:
        """Only the live face holds the slots that the close-up can scroll to."""
        whole = self.path if self.is_roomy else self._with_close_up(live)
        attributes = f'class="slots" text-anchor="middle" fill="{svg.TONES["ink"]}"'
        return whole._replace(markup=f"<g {attributes}>{whole.markup}</g>")

    def _with_close_up(self, live: bool) -> Block:
        total, height = len(self.strip.parts), self.height + 21
        shown = min(svg.WIDTH // max(self.needed, 34), total)
        width = svg.WIDTH / shown
        first = max(0, min((self.visited or [0])[0] - shown // 2, total - shown))
        parts = range(total) if live else range(first, first + shown)
        window = (
            f'<rect class="window ink-line" x="{first * self.pitch:.1f}" y="{self.arcs.above - 2}" '
            f'width="{shown * self.pitch:.1f}" height="{_NARROW_HEIGHT + 4}" rx="2" fill="none" '
            f'stroke="{svg.TONES["ink"]}"/>'
        )
        close_up = (
            svg.text(0, 12, "close-up of the boxed slots", "muted", ' text-anchor="start"')
            + f'<svg class="close-up" y="16" width="{svg.WIDTH}" height="{height}" '
            f'data-shown="{shown}"><g transform="translate({-first * width:.1f} 3)">'
            f"{''.join(self._full_size(at, width) for at in parts)}</g></svg>"
        )
        path = self.path._replace(markup=self.path.markup + window)
        return svg.stack([path, Block(close_up, svg.WIDTH, height + 18)], 4)

    def _full_size(self, at: int, width: float) -> str:
        part, label, middle = self.strip.parts[at], self.strip.labels[at], round(width / 2, 1)
        box = f'<rect x="1" width="{width - 2:.1f}" height="{self.height}" rx="4"'
        if len(part) > 1:
            body = self._stretch(at, 1, width - 2, self.height)
        elif self.reads[at] == 0:
            body = f'{box} {_HOLLOW} stroke-dasharray="3 2"/>{svg.text(middle, 19, label, "muted")}'
        else:
            body = f'{box} fill="{self.strip.colours[at]}"/>'
            body += f'<text x="{middle}" y="19">{svg.safe(label)}</text>'
        if self.counts[at]:
            body += f'<text x="{middle}" y="35" font-weight="bold">{self.counts[at]}</text>'
        body += svg.text(
            middle, self.height + 14, "…" if len(part) > 1 else str(part.start), "muted"
        )
        return (
            f'<g transform="translate({at * width:.1f})" data-slot="{self.number}:{at}">{body}</g>'
        )

    def _narrow(self, at: int) -> str:
        # Slots a few pixels wide have no room for a border or a space between them.
        is_thin = self.pitch <= 4
        x, width = at * self.pitch, self.pitch + (0.3 if is_thin else -1)
        if len(self.strip.parts[at]) > 1:
            body = self._stretch(at, x, width, _NARROW_HEIGHT)
        else:
            unread = 'fill="none"' if is_thin else _HOLLOW
            paint = unread if self.reads[at] == 0 else f'fill="{self.strip.colours[at]}"'
            body = f'<rect x="{x:.1f}" width="{width:.1f}" height="{_NARROW_HEIGHT}" {paint}/>'
        return f'<g data-slot="{self.number}:{at}">{body}</g>'

    def _stretch(self, at: int, x: float, width: float, height: int) -> str:
        """A thin bar for slots that are not drawn: full, half full or hollow."""
        part, reads, layout = self.strip.parts[at], self.reads[at], self.panel.layout
        if layout.has_overlapping_steps is False:
            is_full = reads == len(part) * layout.repeats
        else:
            is_full = not layout.has_gaps and part[0] in layout.span and part[-1] in layout.span
        place = f'<rect x="{x:.1f}" width="{width:.1f}" y="{height // 2 - 4}"'
        outline = "" if is_full else f'{place} height="8" {_HOLLOW} stroke-width=".7"/>'
        filling = f'{place} height="{8 if is_full else 4}" fill="{self.strip.colours[at]}"/>'
        return outline + filling * (reads != 0)

    def _ruler(self) -> str:
        """True positions under as many narrow slots as have room."""
        parts, last = self.strip.parts, len(self.strip.parts) - 1
        if self.strip.is_whole:
            every = next(n for n in (1, 2, 5, 10, 20, 50, 100, 200, 500) if n * self.pitch >= 34)
            wanted = list(range(0, last, every))
        else:
            wanted = [0, *(at for at in range(1, last) if len(parts[at - 1]) > 1)]
        marks, left, right = [], 0.0, float(svg.WIDTH)
        for at in (last, *wanted):
            position = str(parts[at].start)
            x, half = (at + 0.5) * self.pitch, svg.text_width(position, 12) / 2
            middle = min(max(x, half), svg.WIDTH - half)
            if left <= middle - half and middle + half <= right + 0.01:
                marks.append(f'<path d="M{x:.1f} {_NARROW_HEIGHT}v5" {_HOLLOW}/>')
                marks.append(svg.text(round(middle, 1), _NARROW_HEIGHT + 16, position, "muted"))
                left, right = (
                    (left, middle - half - 10) if at == last else (middle + half + 10, right)
                )
        return "".join(marks)


def _times(count: int | None) -> str:
    return "×?" if count is None else "" if count < 2 else f"×{value_label(count)}"
