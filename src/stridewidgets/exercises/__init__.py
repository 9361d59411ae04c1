"""Exercises that grade layout as well as values.

`definition` is the interface, `trial` runs an answer, `grading` finds its first fault, `evidence`
draws that, and `lessons` holds the course's own exercises.
"""

from difflib import get_close_matches

from .definition import Exercise
from .lessons import BY_LESSON

__all__ = ["Exercise", "exercise"]

COURSE = {each.name: each for lesson in BY_LESSON.values() for each in lesson}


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
