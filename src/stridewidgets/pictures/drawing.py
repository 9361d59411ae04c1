"""A whole picture: tensors as grids, over the storages that they read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..reasons import counted, kind_of
from . import captions, svg
from .grid import draw_cell, draw_grid
from .labels import exact_label, signed
from .panel import Panel
from .plain import describe
from .scene import Scene, Strip, build_scene
from .slots import Layer
from .subject import Subject
from .svg import Block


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
    panels = svg.flow([_panel(scene, number) for number in range(len(subjects))], 28, 18)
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


def _panel(scene: Scene, number: int) -> Block:
    panel, at = scene.panels[number], scene.strip_of[number]
    layout, strip = panel.layout, scene.strips[at]
    pills = [svg.pill(kind_of(layout), "good" if layout.is_contiguous else "warn")]
    pills += map(svg.pill, captions.notes(scene, number))
    strides = [("strides ", "muted"), *captions.by_dimension(layout.strides)]
    blocks = [
        svg.paragraph([(panel.subject.title, "ink")], 14, bold=True),
        svg.flow(pills, 5, 4),
        svg.stack(
            [
                svg.paragraph([("shape   ", "muted"), *captions.by_dimension(layout.shape)]),
                svg.paragraph([*strides, (f"  offset {layout.offset}", "muted")]),
            ]
        ),
    ]
    if panel.positions:
        parts = map(strip.part_at, panel.positions)
        cells = (
            draw_cell(panel.size, f"{at}:{part}", strip.colours[part], label)
            for part, label in zip(parts, panel.labels, strict=True)
        )
        grid = draw_grid(layout.shape, panel.entries, panel.size, cells)
        blocks += [svg.paragraph(captions.axes(panel), 12), grid] if layout.shape else [grid]
    else:
        blocks.append(svg.paragraph([("no elements", "muted")]))
    whole = svg.stack(blocks, 4)
    return whole._replace(markup=f'<g data-panel="{number}">{whole.markup}</g>')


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
