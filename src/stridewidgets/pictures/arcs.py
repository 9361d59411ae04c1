"""Hops as arcs: forwards above a strip, backwards below it."""

from collections.abc import Sequence
from math import copysign, hypot
from typing import NamedTuple

from . import svg
from .labels import signed
from .palette import TONES

_LOWEST_RISE = 11
_LABEL = 15


class Arcs(NamedTuple):
    markup: str
    above: int  # the room taken over the strip
    below: int


def arc(start: float, end: float, y: float, rise: float, inset: float = 3, head: int = 6) -> str:
    """The path data of an arrow from one x to another. A negative `rise` curves upwards."""
    if start == end:  # a hop of zero is a loop
        spread, inset = 20, -3
    else:
        spread, inset = 0, copysign(inset, end - start)
    start, end = start + inset, end - inset
    pull = rise * 4 / 3
    curve = (
        f"M{start:.4g} {y:g}C{start - spread:.4g} {y + pull:.0f} "
        f"{end + spread:.4g} {y + pull:.0f} {end:.4g} {y:g}"
    )
    # The arrowhead follows the last few pixels of the curve, which on a long arc are not vertical.
    t = 2 / abs(pull)
    dx, dy = (start - end) * t * (3 - 2 * t) + 3 * spread * (1 - t) ** 2, 3 * pull * (1 - t)
    dx, dy = head * dx / hypot(dx, dy), head * dy / hypot(dx, dy)
    return (
        f"{curve}m{dx - dy / 2:.1f} {dy + dx / 2:.1f}L{end:.4g} {y:g}"
        f"l{dx + dy / 2:.1f} {dy - dx / 2:.1f}"
    )


def rises(distances: Sequence[int], pitch: float) -> dict[int, int]:
    """A height for each distance, so that labels never meet. Longer hops rise higher."""
    found, room = {}, {False: 0, True: 0}
    for distance in sorted(set(distances), key=abs):
        backward, length = distance < 0, int(abs(distance) * pitch or 60)
        found[distance] = max(room[backward] + 2, _LOWEST_RISE + min(length // 12, 16))
        room[backward] = found[distance] + _LABEL
    return found


def draw_arcs(
    positions: Sequence[int],
    tones: Sequence[str],
    key: str,
    pitch: float,
    floor: float,
    only: Sequence[int] | None = None,
) -> Arcs:
    """Join positions, counted from the strip's first slot. Hop n has `tones[n]`, and is `key.n`.

    The strip's top is y = 0, and backward arcs hang at `floor`. `only` picks the hops to draw.
    """
    drawn = range(len(tones)) if only is None else only
    hops = [((positions[at], positions[at + 1]), tones[at]) for at in drawn]
    heights = rises([end - start for (start, end), _ in hops], pitch)
    # Leaving and landing a little apart keeps a slot's arcs from merging, or crossing its loop.
    inset = pitch / 3 if 0 in heights else min(pitch / 8, 4)
    paths, labels = [], {}
    for (start, end), tone in hops:
        distance, left, right = end - start, (start + 0.5) * pitch, (end + 0.5) * pitch
        y, rise = (floor, heights[distance]) if distance < 0 else (-2, -heights[distance])
        shape = arc(left, right, y, rise, inset, 6 if pitch > 16 else 4)
        paths.append(f"<path d='{shape}' stroke='{TONES[tone]}'/>")
        if (distance, tone) not in labels:
            x = max((left + right) / 2, svg.text_width(signed(distance)) / 2)
            y += rise + (13 if distance < 0 else -4)
            labels[distance, tone] = svg.text(x, y, signed(distance), tone)
    markup = (
        f"<g data-k='{key}' class='trail' fill='none' stroke-width='{1.5 if len(hops) < 40 else 1}'"
        f" stroke-linejoin='round'>{''.join(paths)}</g><g text-anchor='middle' font-weight='bold' "
        f"stroke='{TONES['paper']}' stroke-width='4' paint-order='stroke'>"
        f"{''.join(labels.values())}</g>"
    )
    above = max((rise + _LABEL for distance, rise in heights.items() if distance >= 0), default=0)
    below = max((rise + _LABEL for distance, rise in heights.items() if distance < 0), default=0)
    return Arcs(markup, above + 2, below)
