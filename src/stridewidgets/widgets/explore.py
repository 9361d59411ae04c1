"""The playground: a walk whose tensor can be changed."""

import sys
from typing import Any

import torch
import traitlets

from ..core.layout import Layout
from ..pictures.drawing import draw
from ..pictures.picture import Picture
from .arguments import written_arguments
from .base import asset, styles
from .player import Player
from .playground import State


class Explorer(Player):
    """What `explore` returns. `.code` reproduces the layout on show."""

    _esm = asset("player.js", "explore.js")
    _css = styles("player.css", "explore.css")
    form = traitlets.Dict().tag(sync=True)

    def __init__(self, tensor: torch.Tensor, source: str) -> None:
        self._history = [State.start(tensor)]
        self._name, self._source = "z" if source == "y" else "y", source
        super().__init__(self._draw(), form=self._fill_form())
        self.on_msg(lambda widget, message, _: widget.apply(*message))

    @property
    def code(self) -> str:
        steps = [f"{self._name} = {self._name}{state.code}" for state in self._history[1:]]
        return "\n".join([f"{self._name} = {self._source}", *steps])

    def apply(self, operation: str, *arguments: str) -> None:
        """Do what a control does. An impossible choice is explained and changes nothing."""
        try:
            if operation == "undo":
                self._history = self._history[:-1] or self._history
            else:
                self._history.append(self._history[-1].apply(operation, list(arguments)))
        except ValueError as error:
            self.form = {**self.form, "problem": str(error)}
            return
        self.show(self._draw())
        self.form = self._fill_form()

    def _draw(self) -> Picture:
        *earlier, now = self._history[-2:]
        before = [state.subject("before") for state in earlier]
        return draw([*before, now.subject(self._name, 0 if earlier and now.copied else None)])

    def _fill_form(self) -> dict[str, Any]:
        state = self._history[-1]
        layout = Layout.of(state.tensor)
        numbers = (layout.shape, layout.strides, [layout.offset])
        return {
            "layout": [", ".join(map(str, field)) for field in numbers],
            "suggestions": state.suggestions(),
            "code": self.code,
            "remark": state.remark,
            "problem": "",
            "can_undo": len(self._history) > 1,
        }


def explore(tensor: torch.Tensor) -> Explorer:
    """Edit a tensor's shape, strides and offset, or apply operations, and see the new walk.

    The tensor itself is never changed.

    >>> playground = explore(torch.arange(6))
    >>> playground.apply("view", "2, 3")
    >>> playground.code.splitlines()[-1]
    'y = y.view(2, 3)'
    """
    return Explorer(tensor, written_arguments(sys._getframe(1), 1, []).get(0, "tensor"))
