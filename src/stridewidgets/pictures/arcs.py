"""Hops as arcs: forwards above the strip, backwards below it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import copysign, hypot

from . import svg
from .labels import signed
from .panel import Hop

_LOWEST_RISE = 14
_LABEL = 18


@dataclass(frozen=True)
class Arcs:
    markup: str
    above: int  # the room taken over the strip
    below: int
    label_spots: list[tuple[int, int]]  # for each hop


def draw_arcs(hops: Sequence[Hop], xs: Sequence[float], pitch: float, floor: float) -> Arcs:
    """Join the slot centres `xs`. The strip's top is y = 0, and backward arcs hang at `floor`."""
    # Each distance has its own height, so labels never meet. Longer hops rise higher.
    # A hop that skips has no label, and borrows the height of its dimension's other hops.
    usual = {hop.dim: hop.distance for hop in hops if not hop.skipped}
    kinds = [(hop.distance < 0, usual.get(hop.dim, 1)) for hop in hops]
    longest: dict[tuple[bool, int], float] = {}
    for kind, (start, end) in zip(kinds, pairwise(xs), strict=True):
        longest[kind] = max(longest.get(kind, 0), abs(end - start) or 1.5 * pitch)
    rises, room = {}, [0, 0]
    for kind in sorted(longest, key=longest.__getitem__):
        backward = kind[0]
        rises[kind] = max(room[backward] + 3, _LOWEST_RISE + min(int(longest[kind]) // 10, 20))
        room[backward] = rises[kind] + _LABEL
    # Leaving and landing a little apart keeps a slot's arcs from merging, or crossing its loop.
    inset = pitch / 3 if any(hop.distance == 0 for hop in hops) else min(pitch / 8, 4)

    paths, spots, labels = [], [], {}
    for at, (hop, kind) in enumerate(zip(hops, kinds, strict=True)):
        backward, tone = kind[0], svg.dim_tone(hop.dim)
        y, rise = (floor, rises[kind]) if backward else (-2, -rises[kind])
        dashes = ' stroke-dasharray="2 3"' * (hop.skipped > 0)
        shape = _arc(xs[at], xs[at + 1], y, rise, inset, head=pitch >= 10)
        paths.append(f'<path d="{shape}" class="{tone}-line" stroke="{svg.TONES[tone]}"{dashes}/>')
        label = signed(hop.distance)
        half = svg.text_width(label, 13) / 2
        x = min(max((xs[at] + xs[at + 1]) / 2, half), svg.WIDTH - half)
        spots.append((round(x), round(y + rise + (14 if backward else -5))))
        if not hop.skipped and kind not in labels:
            labels[kind] = svg.text(*spots[-1], label, tone)
    weight = 1.6 if len(hops) < 48 else 1.1 if len(hops) < 128 else 0.6
    halo = f'stroke="{svg.TONES["paper"]}" stroke-width="4" paint-order="stroke"'
    markup = (
        f'<g class="hops" fill="none" stroke-width="{weight}" stroke-linejoin="round">'
        f'{"".join(paths)}</g><g class="distances" font-size="13" font-weight="bold" {halo}>'
        f"{''.join(labels.values())}</g>"
    )
    return Arcs(markup, room[False] + 2, room[True], spots)


def _arc(start: float, end: float, y: float, rise: int, inset: float, head: bool) -> str:
    if start == end:  # a hop of zero is a loop
        spread, inset = 24, -3
    else:
        spread, inset = 0, copysign(inset, end - start)
    start, end = start + inset, end - inset
    pull = rise * 4 / 3
    curve = (
        f"M{start:.1f} {y:g}C{start - spread:.1f} {y + pull:.0f} "
        f"{end + spread:.1f} {y + pull:.0f} {end:.1f} {y:g}"
    )
    if not head:
        return curve
    # The arrowhead follows the last few pixels of the curve, which on a long arc are not vertical.
    t = 2 / abs(pull)
    dx, dy = (start - end) * t * (3 - 2 * t) + 3 * spread * (1 - t) ** 2, 3 * pull * (1 - t)
    dx, dy = 6 * dx / hypot(dx, dy), 6 * dy / hypot(dx, dy)
    return (
        f"{curve}m{dx - dy / 2:.1f} {dy + dx / 2:.1f}L{end:.1f} {y:g}"
        f"l{dx + dy / 2:.1f} {dy - dx / 2:.1f}"
    )
