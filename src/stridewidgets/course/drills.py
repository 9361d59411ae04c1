"""The drill: small questions on what each lesson has taught."""

import operator
from functools import lru_cache, partial
from itertools import product
from random import Random

from ..exercises.predictions import Question, pose
from ..exercises.samples import numbered
from ..widgets.predict import Drill

_TENSORS = {"x": numbered(4, 6), "blocks": numbered(2, 3, 4)}
# None has a dimension of size 1, whose stride would be a guess.
_PARTS = [
    *("x[1:]", "x[1:3]", "x[::2]", "x[:, 2:]", "x[:, ::2]", "x[:, ::3]", "x[1:3, :4]"),
    *("x.t()", "x[::2].t()", "x.t()[::3]", "blocks[1]", "blocks[:, 1]", "blocks[:, :, 1]"),
    *("blocks[:, :2]", "blocks[:, :, ::2]"),
]
_EXPANDED = ["x[0].expand(2, 6)", "x[:, 0].expand(3, 4)", "x[:, :1].expand(4, 5)"]
_EXPANDED += ["blocks[:, :1].expand(2, 3, 4)", "blocks[0, :, :1].expand(2, 3, 2)"]
_PERMUTED = ["blocks.transpose(0, 1)", "blocks.transpose(1, 2)", "blocks.permute(2, 0, 1)"]
_PERMUTED += ["blocks.permute(1, 2, 0)", "blocks.permute(2, 1, 0)"]
# The sizes always fit, so an error is always about layout.
_RESHAPES = [".view(-1)", ".view(2, -1)", ".view(-1, 2)", ".reshape(-1)", ".reshape(2, -1)"]


def _joined(starts: list[str], endings: list[str]) -> list[str]:
    return [start + ending for start, ending in product(starts, endings)]


# The lesson that teaches a topic, what is asked, and the expressions to ask it of.
_TOPICS = [
    (1, "strides", _PARTS),
    (2, "outcome", _joined(_PARTS, [".contiguous()"])),
    (3, "strides", _EXPANDED),
    (
        3,
        "outcome",
        [*_EXPANDED[1:3], "x[:, :2].expand(4, 6)", "x[:2].expand(4, 6)", "x[0].repeat(2, 1)"],
    ),
    (4, "outcome", _joined(_PARTS, _RESHAPES[:3])),
    (4, "outcome", _joined(_PARTS + _EXPANDED, _RESHAPES[3:])),
    (5, "strides", _PERMUTED),
    (5, "outcome", _joined(_PERMUTED, _RESHAPES)),
    (6, "outcome", _joined([*_PERMUTED, *_PARTS[-2:]], [".flatten(0, 1)", ".flatten(1, 2)"])),
    (6, "strides", _joined(["x", "x[:, ::2]", "x[:, 2:]"], [".unflatten(0, (2, 2))"])),
]


@lru_cache(maxsize=4)  # a drill asks for each question as the next one, then as the current one
def drill_question(seed: int, lesson: int, number: int) -> Question:
    """Topics take turns, and each goes through all its expressions before one comes again."""
    random = Random(seed)
    topics = [(ask, codes) for taught, ask, codes in _TOPICS if taught <= lesson]
    decks = [(ask, random.sample(codes, len(codes))) for ask, codes in topics]
    random.shuffle(decks)
    turn, at = divmod(number - 1, len(decks))
    ask, codes = decks[at]
    return pose(codes[turn % len(codes)], ask, _TENSORS)


def drill(seed: int = 0, *, lesson: int = 5, questions: int = 12) -> Drill:
    """Ask questions on lessons 1 to `lesson`, and end with a score. The seed decides which.

    >>> print(drill(lesson=1))
    Predict: Which strides does the result have?...
    """
    for name, value in {"seed": seed, "lesson": lesson, "questions": questions}.items():
        if not hasattr(value, "__index__"):
            raise TypeError(f"{name} must be a whole number, as in drill({name}=3); got {value!r}")
        if name != "seed" and value < 1:
            raise ValueError(f"{name} must be 1 or more; got {value}")
    seed, lesson, questions = map(operator.index, (seed, lesson, questions))
    return Drill(partial(drill_question, seed, lesson), questions)
