"""A scene as a small text diagram, for terminals, screen readers and nbval."""

from collections.abc import Sequence
from itertools import product

from ..core.wording import kind_of
from . import captions
from .eliding import elisions
from .panel import Panel
from .scene import Scene

_MOST_ITEMS = 24


def describe(scene: Scene) -> str:
    sections = [_panel(scene, number) for number in range(len(scene.panels))]
    return "\n\n".join(sections + [_strip(scene, at) for at in range(len(scene.strips))])


def _panel(scene: Scene, number: int) -> str:
    panel = scene.panels[number]
    traits = "; ".join([*captions.notes(scene, number), kind_of(panel.layout)])
    lines = [f"{panel.subject.title}  ({traits})", str(panel.layout)]
    return "\n".join(lines + (_rows(panel) if panel.positions else ["no elements"]))


def _rows(panel: Panel) -> list[str]:
    """Each row's values, and beside them their positions."""
    entries = panel.entries
    if len(panel.positions) > 64 or any(len(along) > 12 for along in entries):
        entries = next(iter(elisions(panel.layout.shape)))
    *outer, columns = entries or [[0]]
    cells = dict(zip(panel.indices, zip(panel.labels, panel.positions, strict=True), strict=True))
    table = []
    for row in product(*outer):
        values, positions = [], []
        for at, column in enumerate(columns):
            label, position = cells[(*row, column) if entries else ()]
            dots = ["…"] * (at > 0 and column > columns[at - 1] + 1)
            values += [*dots, label]
            positions += [*dots, str(position)]
        index = ", ".join([*map(str, row), ":"]) if entries else "()"
        shown = [*values, " at"] if panel.subject.tensor is not None else [" at"]
        table.append([f"  [{index}]", *shown, *positions])
    return _aligned(table)


def _strip(scene: Scene, number: int) -> str:
    strip, walked = scene.strips[number], scene.panels_on(number)[-1]
    panel, parts, reads = scene.panels[walked], strip.parts[:_MOST_ITEMS], scene.reads[walked]
    more = ["…"] * (len(strip.parts) > _MOST_ITEMS)
    columns = [
        ("…", "…", "…")
        if len(part) > 1
        else (str(part.start), label, {0: ".", None: "?"}.get(count, str(count)))
        for part, label, count in zip(parts, strip.labels, reads, strict=False)
    ]
    table = [
        [name, *(column[at] for column in columns), *more]
        for at, name in enumerate(("  position", "  value", "  reads"))
        if columns and (at != 1 or strip.values)
    ]
    path = "".join(map(str, panel.positions[:1])) + "".join(
        f" {'…' if hop.skipped else '→'} {position}"
        for hop, position in zip(panel.hops[: _MOST_ITEMS - 1], panel.positions[1:], strict=False)
    )
    path += " …" * (len(panel.positions) > _MOST_ITEMS)
    visits = [f"  {panel.subject.name} visits {path}"] if path else []
    return "\n".join([captions.storage_caption(strip, panel), *_aligned(table), *visits])


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        " ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    ]
