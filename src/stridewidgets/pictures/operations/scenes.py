"""One step as a scene: two tensors over their storages, drawn as the step leaves them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from ...core.text import clipped, marked_up
from .. import svg
from ..arcs import draw_arcs
from ..cells import Cell, Strip, draw_strip, room_for
from ..grid import lay_out
from ..headings import COLUMN, layout_spans
from ..palette import GREY, TONES
from ..picture import Frame
from ..svg import Block
from .steps import Seen, Step

GUTTER = 64  # for the word in front of a strip
BETWEEN = 14  # storages side by side
DROP = 46  # from one strip's positions to the next strip
_LONGEST_TITLE = 38
_TALLEST_GRID = 300
NOTHING = Block("", 0, 0)


class Scene(NamedTuple):
    left: Block
    right: Block
    storage: Block  # its first strip starts at y = 0
    above: float  # the room that it takes over that strip
    frames: list[Frame]


@dataclass(frozen=True)
class Painter:
    """Draws a scene's parts. Their keys are `a` and `b` for grids, `s` and `t` for strips."""

    prefix: str
    pitch: float
    is_tight: bool  # small cells, so that two grids fit side by side

    def key(self, part: str, *children: int) -> str:
        return " ".join(f"{self.prefix}{part}.{at}" for at in children) or self.prefix + part

    def readers(self, part: str, seen: Seen, position: int) -> list[str]:
        """The cells of a grid that read one slot."""
        return [self.key(part, at) for at, read in enumerate(seen.positions) if read == position]

    def panel(self, part: str, seen: Seen) -> Block:
        """A tensor's heading, over its grid if that fits."""
        layout, name, cells = seen.layout, seen.name, seen.cells
        title = clipped(name, _LONGEST_TITLE)
        names = [name or f"dim {dim}" for dim, name in enumerate(seen.dims)]
        lines = [*layout_spans(layout)]
        if any(seen.dims):
            lines.append(svg.by_dimension(names, "", ""))
        blocks = [svg.paragraph([(title, "ink")], 13, bold=True)]
        blocks += [svg.paragraph(line, width=COLUMN) for line in lines]
        needed = room_for(cell.label for cell in cells) + 2
        size = (max(needed, 22), 20) if self.is_tight else (max(needed + 2, 32), 26)
        room = COLUMN if self.is_tight else svg.WIDTH
        grid = lay_out(layout.shape, cells, self.key(part), names, size, room) if cells else NOTHING
        fits = not self.is_tight or (grid.width <= svg.WIDTH and grid.height <= _TALLEST_GRID)
        return svg.stack([svg.stack(blocks), grid if fits else NOTHING], 2)

    def strip(self, part: str, cells: Sequence[Cell]) -> Strip:
        return draw_strip(cells, self.key(part), self.pitch)


def labelled(word: str, block: Block) -> Block:
    label = svg.text(0, 18, word, "muted")
    return Block(label + block.at(GUTTER, 0), GUTTER + block.width, max(block.height, 24))


def read_slots(seen: Seen, *others: int) -> list[Cell]:
    """A tensor's storage, hollow where neither the tensor nor `others` reads it."""
    read = {*seen.positions, *others}
    return [Cell(label, fill if at in read else "") for at, (label, fill) in enumerate(seen.slots)]


def view_scene(
    painter: Painter, source: Seen, result: Seen | None, caption: str, walks: bool
) -> Scene:
    """The last of the two tensors has its path drawn and, if `walks`, played."""
    seen, part = (result, "b") if result else (source, "a")
    positions, strip = seen.positions, painter.strip("s", read_slots(seen))
    floor = strip.block.height
    arcs = draw_arcs(
        positions, ["muted"] * len(positions[1:]), painter.key("h"), painter.pitch, floor
    )
    frames = [Frame(marked_up(caption))]
    for at, position in enumerate(positions if walks else []):
        hop = f"a hop of {position - positions[at - 1]:+}" if at else "the offset"
        words = f"Index `{seen.layout.index_at(at)}` reads slot {position}: {hop}."
        lit = [painter.key(part, at), painter.key("s", position), painter.key("h", at - 1)]
        frames.append(Frame(marked_up(words), lit=" ".join(lit if at else lit[:2])))
    storage = Block(strip.block.markup + arcs.markup, strip.block.width, floor + arcs.below)
    right = painter.panel("b", result) if result else NOTHING
    return Scene(
        painter.panel("a", source), right, labelled("storage", storage), arcs.above, frames
    )


def copy_scene(painter: Painter, step: Step, result: Seen) -> Scene:
    """The old storages over the new one, with a line for each value whose source is known."""
    olds = []
    for at, seen in enumerate(step.sources):  # one for each storage, which operands can share
        copied = (start for source, start in step.moves.values() if source == at)
        olds.append(painter.strip(f"s{at or ''}", read_slots(seen, *copied)))
    lefts = [0, *accumulate(old.block.width + BETWEEN for old in olds)]
    upper, new = svg.flow([old.block for old in olds], BETWEEN, 0), painter.strip("t", result.slots)
    links, frames = [], []
    for count, (to, (source, start)) in enumerate(step.moves.items()):
        label, fill = result.slots[to]
        links.append(link(lefts[source] + olds[source].x(start), new.x(to), upper.height, fill))
        old, slot = painter.key(f"s{source or ''}", start), painter.key("t", to)
        line, cells = painter.key("l", count), painter.readers("b", result, to)
        read = painter.readers("a", step.sources[0], start) if source == 0 else []
        words = f"{count + 1} of {len(step.moves)}: old slot {start} is copied to new slot {to}."
        frames.append(
            Frame(
                words,
                lit=" ".join([old, slot, line, *read, *cells]),
                show=line,
                paint=[(" ".join([slot, *cells]), label, fill)],
                move=[(old, slot)],
            )
        )
    if frames:
        filled = " ".join(frame.paint[0][0] for frame in frames)
        hide = painter.key("l", *range(len(links)))
        frames.insert(
            0, Frame("Torch allocates a new storage.", hide=hide, paint=[(filled, "", "")])
        )
    storage = two_rows(painter, ("old", "new"), upper, new.block, links)
    frames.append(Frame(marked_up(step.sentence)))
    return Scene(
        painter.panel("a", step.sources[0]), painter.panel("b", result), storage, 0, frames
    )


def link(start: float, end: float, top: float, fill: str) -> str:
    middle, stroke = top + DROP / 2, TONES["rule"] if fill == GREY else fill
    return (
        f"<path d='M{start:.4g} {top + 1}C{start:.4g} {middle:g} {end:.4g} {middle:g} "
        f"{end:.4g} {top + DROP}' fill='none' stroke='{stroke}' stroke-width='2'/>"
    )


def two_rows(
    painter: Painter, words: tuple[str, str], upper: Block, lower: Block, links: Sequence[str]
) -> Block:
    rows = svg.stack([labelled(words[0], upper), labelled(words[1], lower)], DROP if links else 8)
    trail = Block(f"<g data-k='{painter.key('l')}' class='trail'>{''.join(links)}</g>", 0, 0)
    return rows._replace(markup=trail.at(GUTTER, 0) + rows.markup)
