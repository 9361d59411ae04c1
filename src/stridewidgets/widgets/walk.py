"""The animated storage walk."""

import sys
from typing import Any

import traitlets

from ..core.arrays import Array
from ..pictures.drawing import Drawing, draw
from ..pictures.subject import Subject
from .arguments import written_arguments
from .base import PictureWidget, asset, standalone

_MOST_TENSORS = 8
_LONGEST_NAME = 20  # longer code would crowd the address sum


class Player(PictureWidget):
    """A drawing that the browser can play."""

    script = traitlets.Dict().tag(sync=True)
    step = traitlets.Int(0, help="The drawn cell that the walk is on, from 0.").tag(sync=True)
    walked = traitlets.Int(0, help="Which tensor is walked, from 0.").tag(sync=True)

    def __init__(self, drawing: Drawing, **state: Any) -> None:
        self._drawing = drawing
        super().__init__(script=drawing.script, walked=len(drawing.script["walks"]) - 1, **state)

    @traitlets.validate("step", "walked")
    def _stop_at_the_ends(self, proposal: Any) -> int:
        walks = self._drawing.script["walks"]
        choices = walks if proposal.trait.name == "walked" else walks[self.walked]["parts"]
        return max(0, min(int(proposal.value), len(choices) - 1))

    def __repr__(self) -> str:
        return self._drawing.text

    def _static_svg(self) -> str:
        return self._drawing.svg

    def to_html(self) -> str:
        """The walk as HTML that plays with no kernel and no network."""
        state = {"script": self.script, "step": self.step, "walked": self.walked}
        return standalone(asset("player.js", "walk.js"), asset("base.css", "player.css"), state)


class Walk(Player):
    """What `walk` returns. Link `.step` to any other widget."""

    _esm = asset("player.js", "walk.js")
    _css = asset("base.css", "player.css")


def walk(*tensors: Array, **named: Array) -> Walk:
    """Animate how tensors read their storage. A keyword names its tensor in the picture.

    >>> import torch
    >>> x = torch.arange(6).view(2, 3)
    >>> print(str(walk(y=x.t())).splitlines()[-1])
      y visits 0 → 3 → 1 → 4 → 2 → 5
    """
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
    return Walk(draw(subjects))
