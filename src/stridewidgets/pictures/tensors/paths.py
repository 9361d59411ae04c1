"""A storage as a strip, with the path that each small tensor takes through it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ...core.dimensions import hop_of
from ...core.layout import Layout
from ...core.text import safe
from .. import svg
from ..arcs import draw_arcs, rises
from ..cells import NARROWEST, Cell, cell_group, draw_cell, draw_ruler, draw_strip, slot_pitch
from ..labels import exact_html, signed, value_labels
from ..palette import dim_tone
from ..picture import Frame, Row, Track, Words
from ..svg import Block, Span
from .panel import Panel
from .sentences import storage_sentence

_LONGEST = 1024  # slots in a strip
_MOST_ARCS = 96
_LANE = 14
_LONGEST_NAME = 12


def window_of(panels: Sequence[Panel]) -> range | None:
    """The positions to draw: all, or those round the ones read. None if they are too many."""
    slots = panels[0].subject.snapshot.slots
    spans = [panel.layout.span for panel in panels if panel.layout.numel] or [range(1)]
    low, high = min(span.start for span in spans), max(span.stop for span in spans)
    if slots <= max(48, min(2 * (high - low), _LONGEST)):
        return range(slots)
    return range(max(low - 2, 0), min(high + 2, slots)) if high - low <= _LONGEST else None


class Paths:
    """One tensor's arcs touch the strip. Several get a lane each below it, so that all show.

    Where colours make the point, there are no arcs.
    """

    def __init__(self, panels: Sequence[Panel], window: range, key: str, has_arcs: bool) -> None:
        self.panels, self.window, self.key, self.has_arcs = panels, window, key, has_arcs
        self.tracks: dict[str, Track] = {}  # by the key of a grid, or of the strip
        self.names = (
            [_short(panel.subject.name) for panel in panels] if has_arcs and panels[1:] else []
        )
        widest = max(map(svg.text_width, ["storage", *self.names]))
        self.left = round(widest) + 10 if self.names else 0
        room = svg.WIDTH - self.left
        self.is_roomy = len(window) * NARROWEST <= room
        self.values = panels[0].subject.stored(window) if self.is_roomy else []
        self.labels = value_labels(self.values) or [""] * len(window)
        self.pitch = slot_pitch(len(window), self.labels, room)
        self.colours = panels[0].colours(window)
        self.readers: dict[int, list[tuple[Panel, int]]] = {}
        for panel in panels if self.is_roomy else ():
            for step, position in enumerate(panel.positions):
                self.readers.setdefault(position, []).append((panel, step))

    def rows(self) -> list[Row]:
        sentence = Words([(storage_sentence(self.panels, self.window), "muted")])
        if not self.window:
            return [sentence]
        block = self._lanes() if self.names else self._alone()
        legends = [self._legend(panel) for panel in self.panels if panel.positions[1:]]
        if self.is_roomy:
            self.tracks[self.key] = Track([*map(self._inspect, self.window)], "storage", self.key)
        return [block, *(legends if self.has_arcs else ()), sentence]

    def _fills(self, panels: Sequence[Panel]) -> list[str]:
        read = {position for panel in panels for position in panel.positions}
        return [
            fill if at in read else "" for at, fill in zip(self.window, self.colours, strict=True)
        ]

    def _strip(self) -> Block:
        fills = self._fills(self.panels)
        if self.is_roomy:
            cells = [*map(Cell, self.labels, fills)]
            return draw_strip(cells, self.key, self.pitch, self.window.start).block
        markup = self._bar(fills, 22) + draw_ruler(self.window, self.pitch, 22)
        return Block(markup, len(self.window) * self.pitch, 39)

    def _bar(self, fills: Sequence[str], height: int) -> str:
        """Slots too narrow to tell apart."""
        markup, x = svg.area(svg.box(0, 0, len(fills) * self.pitch, height), "soft"), 0.0
        for fill, same in groupby(fills):
            width = len([*same]) * self.pitch
            if fill:
                markup += svg.area(svg.box(x, 0, width + 0.3, height), fill)
            x += width
        return markup

    def _counts(self, panel: Panel) -> list[str]:
        reads = Counter(panel.positions)
        counts = [f"×{reads[at]}" if reads[at] > 1 else "" for at in self.window]
        return [count if svg.text_width(count) <= self.pitch + 2 else "×" for count in counts]

    def _alone(self) -> Block:
        *others, panel = self.panels
        strip = self._strip()
        if self.is_roomy and not others and any(counts := self._counts(panel)):
            marks = "".join(
                svg.text((at + 0.5) * self.pitch, strip.height + 11, count, "ink", "middle", True)
                for at, count in enumerate(counts)
                if count
            )
            strip = Block(strip.markup + marks, strip.width, strip.height + 14)
        for other in others:  # only for its track
            self._with_arcs(other, strip, 22, panel.key)
        return self._with_arcs(panel, strip, 22, panel.key)[0]

    def _lanes(self) -> Block:
        strip = self._strip()
        markup, names, y = strip.markup, svg.text(0, 18, "storage", "muted"), strip.height
        for panel, name in zip(self.panels, self.names, strict=True):
            fills = self._fills([panel])
            if self.is_roomy:
                cells = enumerate(map(Cell, self._counts(panel), fills))
                slots = cell_group(
                    f"{panel.key}l",
                    (
                        draw_cell(at * self.pitch + 1, 0, self.pitch - 2, _LANE, cell)
                        if cell.colour
                        else "<g/>"
                        for at, cell in cells
                    ),
                )
            else:
                slots = self._bar(fills, _LANE)
            lane, top = self._with_arcs(
                panel, Block(slots, strip.width, _LANE + 2), _LANE, panel.key
            )
            markup += lane.at(0, y)
            names += svg.text(0, y + top + 11, name, bold=True)
            y += lane.height + 2
        # A band down from each slot ties the lanes to the strip.
        bands = (
            svg.box(at * self.pitch + 1, strip.height, self.pitch - 2, y - strip.height)
            for at in range(0, len(self.window), 2)
        )
        ground = f"<g opacity='.55'>{svg.area(''.join(bands), 'soft')}</g>" if self.is_roomy else ""
        whole = Block(ground + markup, strip.width, y).at(self.left, 0)
        return Block(names + whole, self.left + strip.width, y)

    def _with_arcs(self, panel: Panel, slots: Block, height: int, lane: str) -> tuple[Block, int]:
        """Slots under a tensor's arcs, and the y of their top. This also records its track."""
        if not panel.positions:
            return slots, 0
        layout, key = panel.layout, panel.key
        places = [position - self.window.start for position in panel.positions]
        dims = _hop_dims(layout)
        moving = sorted(set(dims))
        # Of a tangle, only the first hop of each dimension stays, beside the one being played.
        is_plain = self._is_plain(panel)
        only = None if is_plain else [*map(dims.index, moving)]
        only = only if self.has_arcs else []
        tones = [*map(dim_tone, range(len(layout.shape)))]
        arcs = draw_arcs(
            places, [tones[d] for d in dims], f"{key}h", self.pitch, slots.height, only
        )

        frames = [Frame("The walk starts at the offset.")]
        frames += [Frame(f"Hop {svg.html(_hop(panel, dim))}.") for dim in moving]
        steps = range(len(places))
        lit = [self._lit(panel, at) for at in steps] if self.is_roomy else [""] * len(steps)
        columns: list[Sequence[int | str]] = [steps, lit]
        frames = [frame._replace(lit=f"{key}.{{1}} {{2}}") for frame in frames]
        if not is_plain:
            columns.append([round((place + 0.5) * self.pitch) for place in places])
            # A slot too narrow to outline is marked by a line.
            mark = "" if self.is_roomy else f"M{{3}} 0v{height}"
            shapes = ["", *self._played([hop_of(layout, dim) for dim in moving], slots.height)]
            frames = [
                frame._replace(shape=[(f"{lane}n", mark + (arc if self.has_arcs else ""))])
                for frame, arc in zip(frames, shapes, strict=True)
            ]
        markup = slots.markup + arcs.markup + svg.part(f"{lane}n", svg.path("", "ink", 2.5))
        form_of = {dim: number for number, dim in enumerate(moving, 1)}
        self.tracks[key] = panel.track(frames, [0, *map(form_of.__getitem__, dims)], columns)
        block = Block(markup, slots.width, 0).at(0, arcs.above)
        return Block(block, slots.width, arcs.above + slots.height + arcs.below), arcs.above

    def _played(self, hops: Sequence[int], floor: float) -> Iterator[str]:
        """For each hop, an arc back from the slot that it lands on, whose x is field 3."""
        heights = rises(hops, self.pitch)
        for hop in hops:
            y, rise = (floor, heights[hop]) if hop < 0 else (-2, -heights[hop])
            back, pull = round(-hop * self.pitch), rise * 4 // 3
            yield f"M{{3}} {y}c0 {pull} {back} {pull} {back} 0"

    def _is_plain(self, panel: Panel) -> bool:
        return self.is_roomy and len(panel.positions) <= _MOST_ARCS

    def _legend(self, panel: Panel) -> Words:
        moving = [dim for dim, size in enumerate(panel.layout.shape) if size > 1]
        spans = [(f"{panel.subject.name} hops ", "ink")]
        for dim in reversed(moving):
            spans += [*_hop(panel, dim), ("; " if dim != moving[0] else ".", "ink")]
        if not self._is_plain(panel):
            spans.append((" The first of each is drawn.", "ink"))
        return Words(spans)

    def _lit(self, panel: Panel, step: int) -> str:
        """The slot, the hop that reached it, and the other tensors' cells that read it."""
        position = panel.positions[step]
        place = position - self.window.start
        others = [f"{of.key}.{at}" for of, at in self.readers[position] if of is not panel]
        own = [f"{self.key}.{place}", f"{panel.key}l.{place}"]
        if self._is_plain(panel):
            own.append(f"{panel.key}h.{step - 1}")
        return " ".join(own + others[:16])

    def _inspect(self, position: int) -> Frame:
        place, readers = position - self.window.start, self.readers.get(position, [])
        said = []
        for panel in self.panels:
            name = panel.subject.name
            indices = [[*panel.indices[at]] or "[()]" for of, at in readers if of is panel]
            more = f" and {len(indices) - 4} more" if len(indices) > 4 else ""
            listed = ", ".join(f"{name}{index}" for index in indices[:4])
            said.append(listed + more or f"no index of {name}")
        held = f" holds {exact_html(self.values[place])}" if self.values else ""
        return Frame(
            f"<code>position {position}{held}</code><br>Read by {safe('; '.join(said))}.",
            " ".join([f"{self.key}.{place}", *(f"{of.key}.{at}" for of, at in readers)]),
        )


def _hop_dims(layout: Layout) -> list[int]:
    """For each hop, the dimension that goes up."""
    dims: list[int] = []
    for dim, size in reversed([*enumerate(layout.shape)]):
        dims = ([*dims, dim] * size)[:-1]
    return dims


def _hop(panel: Panel, dim: int) -> list[Span]:
    """A hop, and why it is not the stride where it is not."""
    layout, tone = panel.layout, dim_tone(dim)
    hop, stride = hop_of(layout, dim), layout.strides[dim]
    along = (f"{signed(stride)} along {panel.labels[dim]}", tone)
    if hop == stride:
        return [along]
    later = [at for at in range(dim + 1, len(layout.shape)) if layout.shape[at] > 1]
    what = " and ".join(panel.labels[at] for at in later) if len(later) < 3 else "the later dims"
    back = f"{signed(hop - stride)} to restart {what}"
    back_tone = dim_tone(later[0]) if len(later) == 1 else "muted"
    return [(signed(hop), tone), (" = ", "muted"), along, (", ", "muted"), (back, back_tone)]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
