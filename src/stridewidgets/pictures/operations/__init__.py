"""Play what some code does to storage: its views, copies, writes and refused views."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...core.arrays import held_in
from ...core.recording import Trace, record
from ..drawing import draw
from ..picture import Picture, Words
from ..subject import Subject
from .contents import MOST_SLOTS, Camera
from .film import draw_film, in_words, key_step
from .scenes import NoRoomError
from .steps import Step, blocked_view, steps_of

_MOST_STEPS = 8
_PLURALS = {"view": "views", "copy": "copies", "write": "writes", "error": "errors"}


def filmed(
    function: Callable[[], object], variables: Mapping[str, Any] | None = None, device: str = "meta"
) -> tuple[Trace, Picture]:
    """Run a function once, as `record` does, and draw its steps. Its error is kept, not raised.

    `device` is where the tensors are that meta ones stand in for.
    """
    camera = Camera()
    trace = record(function, camera, variables)
    steps = steps_of(trace, camera.takes)
    notes = ["NumPy's own steps are not seen."] * trace.has_numpy
    if trace.error and not trace.failed:
        notes.append(f"The code raises {type(trace.error).__name__}: {trace.error}")
    if not steps:
        notes.insert(0, "Torch ran no operation on a tensor, so it copied nothing.")
        shown = [Subject.of("result", held) for held in held_in(trace.returned)][:1]
        return trace, _over_a_walk(notes, [], shown)
    if len(steps) <= _MOST_STEPS and all(seen.is_small for s in steps for seen in s.tensors):
        with suppress(NoRoomError):
            return trace, draw_film(steps, notes)
    return trace, _summary(steps, notes, device)


def draw_function(function: Callable[[], object]) -> Picture:
    """The picture of `filmed`. Only a refused view is drawn: any other error is raised."""
    trace, picture = filmed(function)
    if trace.error and not is_refused_view(trace):
        raise trace.error
    if not (trace.calls or trace.results):
        raise TypeError(
            "the function used and returned no tensor: give one such as lambda: x.t().contiguous()"
        )
    return picture


def is_refused_view(trace: Trace) -> bool:
    """Did the run end on a view that the strides do not allow?"""
    return blocked_view(trace.failed) is not None


def _summary(steps: Sequence[Step], notes: Sequence[str], device: str) -> Picture:
    """The steps in words, over the tensor that the most eventful one gives or refuses."""
    key = key_step(steps)
    limit = f"Only tensors and storages of up to {MOST_SLOTS} elements are played."
    listed = steps
    if len(steps) > _MOST_STEPS:
        kinds = Counter(step.kind for step in steps).items()
        counts = ", ".join(
            f"{n:,} {_PLURALS.get(kind, kind) if n > 1 else kind}" for kind, n in kinds
        )
        listed = steps[max(key + 1 - _MOST_STEPS, 0) : key + 1]
        limit = (
            f"{len(steps):,} steps are too many to play: {counts}. Listed: up to step {key + 1:,}."
        )
    seen = steps[key].tensors[-1]
    snapshot = seen.value.snapshot
    if snapshot.storage.device == "meta":
        snapshot = replace(snapshot, storage=replace(snapshot.storage, device=device))
    title, sentence, *table = in_words(listed)
    lines = [f"{title}: {sentence}", limit, *notes]
    return _over_a_walk(lines, table, [Subject(seen.name, snapshot)])


def _over_a_walk(lines: Sequence[str], table: Sequence[str], shown: Sequence[Subject]) -> Picture:
    walk = draw(shown) if shown else Picture("", [])
    words = [Words([(line, "muted" if at else "ink")], not at) for at, line in enumerate(lines)]
    words[1:1] = [Words([(" ".join(line.split()), "ink")]) for line in table]
    return replace(
        walk,
        text="\n".join([*lines, *table, "", walk.text]).rstrip(),
        rows=[*words, *walk.rows],
        still=walk.still and [*words, *walk.still],
    )
