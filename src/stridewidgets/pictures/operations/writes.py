"""A write: the storage before and after, or the original and the copy that was written to."""

from ...core.text import marked_up
from .. import svg
from ..arcs import arc
from ..palette import GREY, kind_colour
from ..picture import Frame
from .scenes import DROP, NOTHING, Painter, Scene, link, two_rows
from .steps import Seen, Step, changed, spoiled

_WRITTEN = kind_colour(0, 2)


def write_scene(painter: Painter, step: Step, after: Seen) -> Scene:
    before, owner = step.sources
    written, wrong = sorted({*changed(before, after), *step.moves}), spoiled(step, after)
    starts = {to: start for to, (_, start) in step.moves.items()}
    # Played in storage order, these read a slot that already holds its new value.
    reread = {
        to for to in wrong if starts[to] < to and after.values[starts[to]] == after.values[to]
    }

    # Only values that take part have a colour, and one that moves takes its colour along.
    slots = range(len(after.values))
    old_fills = [before.fills[at] if at in starts.values() else GREY for at in slots]
    fills = [*old_fills]
    for to in written:
        is_moved = to in starts and to not in wrong
        fills[to] = old_fills[starts[to]] if is_moved else _WRITTEN
        if to in reread:
            fills[to] = fills[starts[to]]
    shares = len(owner.values) == len(fills) and not step.is_lost
    before, after = before.filled(old_fills), after.filled(fills)
    owner = owner.filled(fills if shares else [GREY] * len(owner.values))
    upper = painter.strip("s", (owner if step.is_lost else before).slots)
    lower, top = painter.strip("t", after.slots), upper.block.height

    links: list[str] = []
    frames, unwritten = [], []
    old_labels = {at: slot.label for at, slot in enumerate(before.slots)}
    for to in written:
        slot, (label, fill) = painter.key("t", to), after.slots[to]
        targets = painter.readers("b", after, to)
        keys = " ".join([slot, *targets, *(painter.readers("a", owner, to) if shares else [])])
        unwritten.append((keys, old_labels.get(to, ""), old_fills[to]))  # `out=` can add slots
        words = f"Slot {to} becomes {label}."
        if len(targets) > 1:
            words += f" {len(targets)} indices of the target share it."
        frame = Frame(marked_up(words), lit=keys, paint=[(keys, label, fill)])
        if to in starts and not step.is_lost:
            start, line = starts[to], painter.key("l", len(links))
            source = painter.key("t" if to in reread else "s", start)
            words = f"Slot {to} should get {old_labels[start]} from slot {start}, "
            if to in reread:
                words += f"but that slot has already been overwritten with {label}."
                curve = arc(lower.x(start), lower.x(to), top + DROP - 2, -20)
                links.append(svg.path(curve, "bad", 2))
            else:
                words += f"but gets {label}." if to in wrong else "and does."
                links.append(link(upper.x(start), lower.x(to), top, fill))
            marks = f"{keys} {source} {line}"
            lit, bad = ("", marks) if to in wrong else (marks, "")
            frame = Frame(
                marked_up(words), lit, bad, line, paint=frame.paint, move=[(source, slot)]
            )
        frames.append(frame)
    opening = Frame("Before the write.", hide=painter.key("l", *range(len(links))), paint=unwritten)
    rows = ("original", "copy") if step.is_lost else ("before", "after")
    return Scene(
        painter.panel("a", owner),
        NOTHING if owner.value is after.value else painter.panel("b", after),
        two_rows(painter, rows, upper.block, lower.block, links),
        0,
        [opening, *frames, Frame(marked_up(step.sentence))],
    )
