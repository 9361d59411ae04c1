"""Put the steps' scenes on one stage, where each strip keeps its place from step to step."""

from collections.abc import Sequence

from ...core.text import aligned, last_link
from .. import svg
from ..cells import room_for
from ..picture import Frame, Picture, Track, Words
from ..svg import Block
from .refusal import needed_start, refusal_scene
from .scenes import BETWEEN, GUTTER, Painter, Scene, copy_scene, view_scene
from .steps import Seen, Step, changed
from .writes import write_scene

_SLOT = 30  # twelve of them fit a phone
_LONGEST_CODE = 60
_TALLEST_PANELS = 200
_MOODS = {"view": "good", "new": "plain", "write": "plain"}


def key_step(steps: Sequence[Step]) -> int:
    """The step that the static picture shows: the last of the most eventful kind."""
    weights = ["view", "new", "copy", "write", "refused", "error"]

    def rank(at: int) -> tuple[int, bool, int]:
        step = steps[at]
        is_idle = step.kind == "write" and step.result and not changed(step.sources[0], step.result)
        return weights.index(step.kind), not is_idle, at

    return max(range(len(steps)), key=rank)


def draw_film(steps: Sequence[Step], notes: Sequence[str]) -> Picture:
    key, scenes = key_step(steps), _scenes(steps, is_tight=False)
    panels = svg.flow(_stage(scenes, key)[0], 28, 10)
    if panels.height > _TALLEST_PANELS or panels.width > svg.WIDTH:
        scenes = _scenes(steps, is_tight=True)

    # The first frame is the static picture, so that there is something to learn before playing.
    frames = [scenes[key].frames[0 if steps[key].kind == "view" else -1]]
    for at, scene in scenes.items():
        opening, others = scene.frames[0], " ".join(f"n{other}" for other in scenes if other != at)
        hide, show = f"{others} {opening.hide}".strip(), f"n{at} {opening.show}".strip()
        frames += [opening._replace(hide=hide, show=show), *scene.frames[1:]]
    frames[0] = Frame(frames[0].caption)

    chips = chips_of(steps)
    remarks = [Words([(note, "muted")]) for note in notes]
    sentence = Words([(steps[key].sentence.replace("`", ""), "ink")])
    return Picture(
        "\n".join([*in_words(steps), *_storages(steps[key]), *notes]),
        [chips, *_stage(scenes, key), *remarks],
        [Track(frames)],
        still=[chips, *_stage({key: scenes[key]}, key), sentence, *remarks],
    )


def in_words(steps: Sequence[Step]) -> list[str]:
    """The point of a film, then each step with the layout that it gives."""
    start, key = steps[0].sources[0], steps[key_step(steps)]
    rows = [(start.name, "", str(start.layout))]
    rows += [(s.text, s.kind, str(s.result.layout) if s.result else "") for s in steps]
    table = [f"  {line}" for line in aligned(rows, left=3, gap=2)]
    return [key.text, key.sentence.replace("`", ""), *table]


def _storages(step: Step) -> list[str]:
    """The strips of one step, as text."""
    strips: list[tuple[str, Seen]] = [("storage", step.result or step.sources[0])]
    if step.kind == "write" and step.result:
        strips = [("before", step.sources[0]), ("after", step.result)]
        if step.is_lost:
            strips = [("original", step.sources[1]), ("copy", step.result)]
    elif step.kind != "view" and step.result:
        strips = [*(("old", source) for source in step.sources), ("new", step.result)]
    rows = [[word, *(slot.label for slot in seen.slots)] for word, seen in strips]
    if step.kind == "copy" and step.moves:
        starts = [step.moves.get(to, ("-",))[-1] for to in range(len(rows[-1]) - 1)]
        rows.append(["from slot", *map(str, starts)])
    longest = max(map(len, rows))
    rows.insert(0, ["position", *map(str, range(longest - 1))])
    padded = [row + [""] * (longest - len(row)) for row in rows]
    return ["", *(f"  {line}" for line in aligned(padded, gap=1))]


def _pitch(step: Step) -> float:
    counts = [len(seen.values) for seen in step.tensors]
    if step.kind in ("copy", "new"):  # their sources lie side by side
        counts.append(sum(counts[:-1]))
    if step.blocked:
        counts.append(needed_start(step.sources[0].layout, step.blocked[1]) + 1)
    needed = room_for(slot.label for seen in step.tensors for slot in seen.slots)
    room = svg.WIDTH - GUTTER - BETWEEN * len(step.sources[1:])
    return min(room / max(*counts, 1), max(_SLOT, needed + 3))


def _scenes(steps: Sequence[Step], is_tight: bool) -> dict[int, Scene]:
    pitch, scenes = min(map(_pitch, steps)), {}
    if steps[0].kind == "view":  # it changes a layout, so show the layout that it starts from
        (start,) = steps[0].sources
        caption = f"`{start.name}`, before the first step."
        scenes[-1] = view_scene(Painter("-1", pitch, is_tight), start, None, caption, False)
    for at, step in enumerate(steps):
        scenes[at] = _scene(Painter(f"{at}", pitch, is_tight), step, step is steps[-1])
    return scenes


def _scene(painter: Painter, step: Step, is_last: bool) -> Scene:
    if step.blocked:
        return refusal_scene(painter, step, *step.blocked)
    if step.kind == "view" or not step.result:
        walks = is_last and step.kind == "view"
        return view_scene(painter, step.sources[0], step.result, step.sentence, walks)
    return (write_scene if step.kind == "write" else copy_scene)(painter, step, step.result)


def _stage(scenes: dict[int, Scene], shown: int) -> tuple[list[Block], Block]:
    """The scenes on top of each other, all hidden but one."""

    def overlay(blocks: list[Block]) -> Block:
        pairs = zip(scenes, blocks, strict=True)
        markup = "".join(svg.part(f"n{at}", block.markup, at != shown) for at, block in pairs)
        return Block(markup, max(b.width for b in blocks), max(b.height for b in blocks))

    left, right, storage, above, _ = zip(*scenes.values(), strict=True)
    strips, top = overlay([*storage]), max(*above, 6)
    panels = [panel for panel in (overlay([*left]), overlay([*right])) if panel.width]
    return panels, Block(strips.at(0, top), strips.width, top + strips.height)


def chips_of(steps: Sequence[Step]) -> list[Block]:
    return [_chip(steps, at, key_step(steps)) for at in range(len(steps))]


def _chip(steps: Sequence[Step], at: int, shown: int) -> Block:
    """A step's code and outcome, underlined while it is on show."""
    whole = steps[at].text
    code = min((last_link(whole, earlier.text) for earlier in steps[:at]), key=len, default=whole)
    code = code if len(code) <= _LONGEST_CODE else code[: _LONGEST_CODE - 3] + "..."
    words = svg.paragraph([(code, "ink")], 14, bold=True)
    pill = svg.pill(steps[at].kind, _MOODS.get(steps[at].kind, "warn"))
    width = words.width + 6 + pill.width
    markup = words.markup + pill.at(words.width + 6, 0)
    if len(steps) > 1:
        markup += svg.part(f"n{at}", svg.path(f"M0 25H{width}", "ink", 2), at != shown)
    return Block(markup, width, 26)
