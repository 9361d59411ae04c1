"""The course's exercises: one file a lesson, each from easy to hard."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from ..exercises import Exercise
from ..exercises.progress import Progress, read_progress
from . import (
    aliasing,
    autograd,
    checkpoint,
    contiguity,
    cost,
    debugging,
    expand,
    hidden_copies,
    permutation,
    split_and_merge,
    storage,
    stride_tricks,
    view_or_reshape,
)

BY_LESSON = {
    1: storage.EXERCISES,
    2: contiguity.EXERCISES,
    3: expand.EXERCISES,
    4: view_or_reshape.EXERCISES,
    5: [*permutation.EXERCISES, checkpoint.CHECKPOINT],
    6: split_and_merge.EXERCISES,
    7: cost.EXERCISES,
    8: aliasing.EXERCISES,
    9: stride_tricks.EXERCISES,
    10: hidden_copies.EXERCISES,
    11: autograd.EXERCISES,
    12: debugging.EXERCISES,
}
COURSE = {
    each.name: replace(each, _reached_by=f'sw.exercise("{each.name}")')
    for lesson in BY_LESSON.values()
    for each in lesson
}


def exercise(name: str) -> Exercise:
    """One of the course's exercises, with `.check(answer)`, `.hint()` and `.solution()`.

    >>> exercise("odd-columns").check(lambda x: x.t()[1::2]).passed
    True
    """
    if not isinstance(name, str):
        raise TypeError(f'expected a name, as in exercise("position"); got {type(name).__name__}')
    if name not in COURSE:
        choices = get_close_matches(name, COURSE) or COURSE
        raise ValueError(f"there is no exercise {name!r}: try {', '.join(choices)}")
    return COURSE[name]


def progress(folder: str | Path = ".") -> Progress:
    """Which exercises have passed in the notebooks saved in a folder, and which one is next.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as empty:
    ...     progress(empty).next
    'slice-strides'
    """
    return read_progress(Path(folder).expanduser(), BY_LESSON)
