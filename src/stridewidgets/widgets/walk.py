"""The animated storage walk."""

import sys

from ..core.arrays import Array
from ..pictures.drawing import draw
from ..pictures.operations import draw_function
from ..pictures.subject import Subject
from .arguments import written_arguments
from .player import Player

_MOST_TENSORS = 8
_LONGEST_NAME = 20  # longer code would crowd the address sum


def walk(*tensors: Array, **named: Array) -> Player:
    """Animate how tensors read their storage. A keyword names its tensor in the picture.

    >>> import torch
    >>> x = torch.arange(6).view(2, 3)
    >>> print(str(walk(y=x.t())).splitlines()[-1])
      y visits 0 → 3 → 1 → 4 → 2 → 5
    """
    if len(tensors) == 1 and not named and callable(tensors[0]):
        return Player(draw_function(tensors[0]))
    count = len(tensors) + len(named)
    if not 1 <= count <= _MOST_TENSORS:
        raise TypeError(
            f"walk takes 1 to {_MOST_TENSORS} tensors, as in walk(x, y=x.t()); got {count}"
        )
    written = written_arguments(sys._getframe(1), len(tensors), list(named))
    subjects = []
    for at, tensor in enumerate(tensors):
        code = written.get(at, "")
        if 0 < len(code) <= _LONGEST_NAME:
            subjects.append(Subject.of(code, tensor))
        else:
            subjects.append(Subject.of(f"tensor{at + 1}" if count > 1 else "tensor", tensor, code))
    for name, tensor in named.items():
        expression = written.get(name, name)
        subjects.append(Subject.of(name, tensor, "" if expression == name else expression))
    return Player(draw(subjects))
