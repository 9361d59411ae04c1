"""A whole picture: tensors as grids, over the storages that they read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.wording import counted, kind_of
from . import captions, svg
from .grid import draw_cell, draw_grid
from .labels import exact_label, signed
from .panel import Panel
from .plain import describe
from .scene import Scene, Strip, build_scene
from .slots import Layer
from .subject import Subject
from .svg import Block

_GAP = 28  # between tensors


@dataclass(frozen=True)
class Drawing:
    """The faces of one picture. It holds strings and numbers only, and so keeps no tensor alive."""

    text: str
    block: Block
    svg: str
    script: dict[str, Any]  # all that the browser needs to play the walk


def draw(subjects: Sequence[Subject]) -> Drawing:
    """Draw tensors over their storages. Each strip shows the path of its last tensor."""
    scene = build_scene(subjects)
    panels = _panels(scene)
    layers = [Layer(scene, number) for number in range(len(subjects))]
    static, live = [panels], [panels]
    for at, strip in enumerate(scene.strips):
        numbers = scene.panels_on(at)
        static.append(_captioned(strip, strip.panels[-1], layers[numbers[-1]].draw(live=False)))
        faces = {n: _captioned(strip, scene.panels[n], layers[n].draw(live=True)) for n in numbers}
        live.append(
            Block(
                "".join(f'<g data-layer="{n}">{face.markup}</g>' for n, face in faces.items()),
                max(face.width for face in faces.values()),
                max(face.height for face in faces.values()),
            )
        )
    if scene.panels[-1].positions:
        static.append(svg.paragraph(captions.address_sum(scene.panels[-1]), 14))
    label = ". ".join(f"{p.subject.title}: {p.layout}, {kind_of(p.layout)}" for p in scene.panels)
    block = svg.stack(static, 12)
    script = {
        "svg": svg.document(svg.stack(live, 12), label).replace('"', "'"),  # JSON escapes each "
        "strips": [_strip_script(strip) for strip in scene.strips],
        "walks": [_walk_script(scene, number, layer) for number, layer in enumerate(layers)],
    }
    return Drawing(describe(scene), block, svg.document(block, label), script)


def _panels(scene: Scene) -> Block:
    """Each tensor's heading over its grid, side by side where they fit."""
    numbers = range(len(scene.panels))
    grids = [_grid(scene, number) for number in numbers]
    headings = [_heading(scene, number, svg.WIDTH) for number in numbers]
    widths = [max(pair[0].width, pair[1].width) for pair in zip(headings, grids, strict=True)]
    half = (svg.WIDTH - _GAP) / 2
    if sum(widths[:2]) > 2 * half and len(grids) > 1 and all(g.width <= half for g in grids):
        # Only the words are too wide. Wrap them, and keep the grids level.
        headings = [_heading(scene, number, half) for number in numbers]
        tallest = max(heading.height for heading in headings)
        headings = [heading._replace(height=tallest) for heading in headings]
    return svg.flow([svg.stack(pair, 4) for pair in zip(headings, grids, strict=True)], _GAP, 18)


def _heading(scene: Scene, number: int, width: float) -> Block:
    panel = scene.panels[number]
    layout = panel.layout
    pills = [svg.pill(kind_of(layout), "good" if layout.is_contiguous else "warn")]
    pills += map(svg.pill, captions.notes(scene, number))
    shape = [("shape   ", "muted"), *captions.by_dimension(layout.shape)]
    strides = [("strides ", "muted"), *captions.by_dimension(layout.strides)]
    strides.append((f"  offset\xa0{layout.offset}", "muted"))
    blocks = [
        svg.paragraph([(panel.subject.title, "ink")], 14, bold=True, width=width),
        svg.flow(pills, 5, 4, width),
        svg.stack(svg.paragraph(line, width=width) for line in (shape, strides)),
    ]
    if panel.positions and layout.shape:
        blocks.append(svg.paragraph(captions.axes(panel), 12, width=width))
    return svg.stack(blocks, 4)


def _grid(scene: Scene, number: int) -> Block:
    panel, at = scene.panels[number], scene.strip_of[number]
    if not panel.positions:
        return svg.paragraph([("no elements", "muted")])
    strip = scene.strips[at]
    cells = (
        draw_cell(panel.size, f"{at}:{part}", strip.colours[part], label)
        for part, label in zip(map(strip.part_at, panel.positions), panel.labels, strict=True)
    )
    grid = draw_grid(panel.layout.shape, panel.entries, panel.size, cells)
    return grid._replace(markup=f'<g data-panel="{number}">{grid.markup}</g>')


def _captioned(strip: Strip, panel: Panel, slots: Block) -> Block:
    lines = [captions.storage_caption(strip, panel), *captions.legend(strip, panel)]
    caption = svg.stack(svg.paragraph([(line, "muted")], 12) for line in lines)
    return svg.stack([slots, caption] if strip.parts else [caption], 2)


def _strip_script(strip: Strip) -> list[list[str]]:
    """Each part's position (or range) and value. JSON would round big integers and refuse NaN."""
    return [
        [f"{part.start} to {part[-1]}"]
        if len(part) > 1
        else [str(part.start), *([exact_label(strip.values[part.start])] if strip.values else [])]
        for part in strip.parts
    ]


def _walk_script(scene: Scene, number: int, layer: Layer) -> dict[str, Any]:
    panel, strip = scene.panels[number], scene.strip_of[number]
    return {
        "name": panel.subject.name,
        "strip": strip,
        "offset": str(panel.layout.offset),
        "strides": list(map(str, panel.layout.strides)),
        "indices": [", ".join(map(str, index)) for index in panel.indices],
        "parts": layer.visited,
        "reads": ["?" if count is None else str(count) for count in layer.reads],
        "hops": [
            [
                signed(hop.distance),
                hop.dim,
                *spot,
                counted(hop.skipped, "element") * (hop.skipped > 0),
            ]
            for hop, spot in zip(panel.hops, layer.arcs.label_spots, strict=True)
        ],
    }
