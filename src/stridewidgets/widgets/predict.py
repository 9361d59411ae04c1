"""Commit to a guess, then see what torch does."""

from collections.abc import Callable, Sequence
from typing import Any

import traitlets

from ..exercises.feedback import Feedback
from ..exercises.predictions import Question, pose
from ..pictures import svg
from .base import PictureWidget, asset, standalone, styles

_MODULE = asset("player.js", "predict.js")
_STYLES = styles("player.css", "predict.css")


class Prediction(PictureWidget):
    """What `predict` returns. Only the live widget and `commit` show the answer."""

    _esm = _MODULE
    _css = _STYLES

    cards = traitlets.Dict(help="The questions that the browser holds, by number.").tag(sync=True)
    number = traitlets.Int(1, min=1, help="The question on show, from 1.").tag(sync=True)
    # Kept by number and never cleared, so a slow kernel cannot undo a later choice.
    guesses = traitlets.Dict(help="The option chosen for each question, by number.").tag(sync=True)
    score = traitlets.Int(0, help="How many guesses were right.").tag(sync=True)
    length = traitlets.Int(0, help="How many questions a drill has.").tag(sync=True)

    def __init__(self, question: Question, **state: Any) -> None:
        self._question = question
        super().__init__(cards={"1": question.card}, **state)

    @property
    def guess(self) -> str:
        """The option chosen for the question on show, or an empty string."""
        return str(self.guesses.get(str(self.number), ""))

    def commit(self, choice: str | Sequence[int]) -> Feedback:
        """Choose from code, as in `.commit("view")` or `.commit((4, 1))`."""
        question = self._question
        option = question.option_for(choice)
        if not self.guess:
            self.guesses = self.guesses | {str(self.number): option}
            self.score += option == question.answer
        lines = [question.verdicts[option], *question.reasons]
        return Feedback(option == question.answer, "\n".join(lines), question.picture.svg)

    def to_html(self) -> str:
        """The unanswered question as HTML that works with no kernel and no network."""
        state = {"number": 1, "guesses": {}, "score": 0, "length": self.length}
        return standalone(_MODULE, _STYLES, state | {"cards": self._deck()})

    def _deck(self) -> dict[str, Any]:
        return self.cards

    def __repr__(self) -> str:
        return str(self._question)

    def _static_svg(self) -> str:
        question = self._question
        blocks = [
            svg.paragraph([(f"Predict: {question.prompt}", "ink")], 14, bold=True),
            *(svg.paragraph([(line, "muted")]) for line in question.inputs),
            svg.paragraph([(question.code, "ink")], 15),
            svg.flow(map(svg.pill, question.verdicts), 8, 6),
            svg.paragraph([("Run this cell to choose and see the answer.", "muted")], 12),
        ]
        return svg.document(svg.stack(blocks, 7), str(question))


class Drill(Prediction):
    """What `drill` returns. Set `.number` to move to another question."""

    def __init__(self, questions: Callable[[int], Question], length: int) -> None:
        self._questions = questions
        super().__init__(questions(1), length=length)
        self._deal()

    @traitlets.observe("number")
    def _deal(self, _: Any = None) -> None:
        self._question = self._questions(self.number)
        self.length = max(self.length, self.number)
        # The browser holds the next question too, so moving on does not wait for the kernel.
        self.cards = self._cards(self.number, min(self.number + 1, self.length))

    def _deck(self) -> dict[str, Any]:
        return self._cards(1, self.length)

    def _cards(self, first: int, last: int) -> dict[str, Any]:
        return {str(number): self._questions(number).card for number in range(first, last + 1)}


def predict(
    expression: str | Callable[..., Any], /, *, ask: str = "outcome", **inputs: Any
) -> Prediction:
    """Ask whether an expression views, copies or fails or, with `ask="strides"`, for its strides.

    >>> import torch
    >>> predict("x.t().reshape(-1)", x=torch.zeros(3, 4))
    Predict: View, copy or error?
      x: shape (3, 4)  strides (4, 1)  offset 0
      x.t().reshape(-1)
      Options: view | copy | error
    """
    return Prediction(pose(expression, ask, inputs))
