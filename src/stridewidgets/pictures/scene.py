"""What a picture shows, before any geometry: panels, the storages under them, and colours."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from ..core.memory import stored_values
from ..core.snapshots import Snapshot
from .eliding import stretches
from .labels import value_label
from .panel import Panel, fit_panel
from .subject import Subject

# Lightness rises along the ramp, so order survives colour blindness; dark text reads on all of it.
_RAMP = [(176, 146, 200), (146, 170, 220), (128, 204, 206), (166, 226, 160), (248, 240, 132)]
_UNKNOWN_SOURCE = "#d5d9e2"


@dataclass
class Strip:
    """One storage, cut into parts: single slots, and long stretches that are not drawn."""

    panels: list[Panel]
    parts: list[range]
    values: dict[int, Any]  # by position; empty when the storage has none
    colours: list[str]
    coloured_like: str = ""  # what the colours follow, when it is not position
    labels: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self._starts = [part.start for part in self.parts]
        self.labels = [
            value_label(self.values[start]) if start in self.values else ""
            for start in self._starts
        ]

    @property
    def snapshot(self) -> Snapshot:
        return self.panels[0].subject.snapshot

    @property
    def is_whole(self) -> bool:
        return len(self.parts) == self.snapshot.slots

    def part_at(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def count_reads(self, panel: Panel) -> list[int | None]:
        """How many of a tensor's indices, drawn or not, land on each part."""
        layout = panel.layout
        drawn = Counter(map(self.part_at, panel.positions))
        if len(panel.positions) == layout.numel:
            return [drawn[at] for at in range(len(self.parts))]
        each_once = layout.overlaps is False
        return [
            1 if each_once and at in drawn else layout.count_reads(part)
            for at, part in enumerate(self.parts)
        ]


@dataclass(frozen=True)
class Scene:
    panels: list[Panel]
    strips: list[Strip]
    strip_of: list[int]  # for each panel

    @cached_property
    def reads(self) -> list[list[int | None]]:
        """For each panel, how many of its indices land on each part of its strip."""
        pairs = zip(self.panels, self.strip_of, strict=True)
        return [self.strips[strip].count_reads(panel) for panel, strip in pairs]

    def panels_on(self, strip: int) -> list[int]:
        return [number for number, its in enumerate(self.strip_of) if its == strip]


def build_scene(subjects: Sequence[Subject]) -> Scene:
    panels = [fit_panel(subject, len(subjects) == 1) for subject in subjects]
    # A slot is one element, so a storage read as two dtypes is cut into slots twice.
    kinds = [(subject.snapshot.storage.key, subject.snapshot.dtype) for subject in subjects]
    distinct = list(dict.fromkeys(kinds))
    strips = [
        _cut_strip([panel for panel, its in zip(panels, kinds, strict=True) if its == kind])
        for kind in distinct
    ]
    scene = Scene(panels, strips, [distinct.index(kind) for kind in kinds])
    for at, strip in enumerate(strips):
        source = strip.panels[0].subject.copy_of
        if source is not None:
            _colour_copy(strip, panels[source], strips[scene.strip_of[source]])
        else:
            _colour_by_value(strip, strips[:at])
    return scene


def _cut_strip(panels: list[Panel]) -> Strip:
    subject = panels[0].subject
    drawn = (position for panel in panels for position in panel.positions)
    parts = stretches(drawn, subject.snapshot.slots)
    slots = [part.start for part in parts if len(part) == 1]
    values = [] if subject.tensor is None else stored_values(subject.tensor, slots)
    colours = [_ramp(255 * at // max(len(parts) - 1, 1)) for at in range(len(parts))]
    return Strip(panels, parts, dict(zip(slots, values, strict=False)), colours)


def _colour_copy(strip: Strip, source: Panel, source_strip: Strip) -> None:
    copy = strip.panels[0]
    strip.colours = [_UNKNOWN_SOURCE] * len(strip.parts)
    strip.coloured_like = f"their source in {source.subject.name}"
    for ordinal, position in zip(copy.ordinals, copy.positions, strict=True):
        origin = source.layout.position(source.layout.index_at(ordinal))
        strip.colours[strip.part_at(position)] = source_strip.colours[source_strip.part_at(origin)]


def _colour_by_value(strip: Strip, earlier: list[Strip]) -> None:
    """Tensors do not record where they came from, but distinct values can show it."""
    labelled = [repr(value) for value in strip.values.values()]
    for source in earlier:
        if not (labelled and strip.is_whole and source.is_whole):
            continue
        colour_of = dict(zip(map(repr, source.values.values()), source.colours, strict=False))
        if len(colour_of) == len(source.parts) and colour_of.keys() >= set(labelled):
            strip.colours = [colour_of[label] for label in labelled]
            strip.coloured_like = f"the equal value in {source.panels[0].subject.name}"
            return


@cache
def _ramp(level: int) -> str:
    stop, blend = divmod(level / 256 * (len(_RAMP) - 1), 1)
    pairs = zip(_RAMP[int(stop)], _RAMP[int(stop) + 1], strict=True)
    return "#" + "".join(f"{round(low + (high - low) * blend):02x}" for low, high in pairs)
