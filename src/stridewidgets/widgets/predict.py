"""Commit to a guess, then see what torch does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import traitlets

from ..exercises.feedback import Feedback
from ..exercises.predictions import Question, drill_question, pose
from ..pictures import svg
from .base import PictureWidget, asset, standalone, styles

_EXPORTED_QUESTIONS = 12


class Prediction(PictureWidget):
    """What `predict` returns. Only the live widget and `commit` show the answer."""

    _esm = asset("predict.js")
    _css = styles("predict.css")

    cards = traitlets.Dict(help="The questions that the browser holds, by number.").tag(sync=True)
    number = traitlets.Int(1, min=1, help="The question on show, from 1.").tag(sync=True)
    # Kept by number and never cleared, so a slow kernel cannot undo a later choice.
    guesses = traitlets.Dict(help="The option chosen for each question, by number.").tag(sync=True)
    score = traitlets.Int(0, help="How many guesses were right.").tag(sync=True)
    endless = traitlets.Bool(False).tag(sync=True)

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
        return Feedback(option == question.answer, "\n".join(lines), question.picture)

    def to_html(self) -> str:
        """The unanswered question as HTML that works with no kernel and no network."""
        state = {"number": 1, "guesses": {}, "score": 0, "endless": self.endless}
        return standalone(
            asset("predict.js"), styles("predict.css"), state | {"cards": self._deck()}
        )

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

    def __init__(self, seed: int) -> None:
        self._seed = seed
        super().__init__(drill_question(seed, 1), endless=True)
        self._deal()

    @traitlets.observe("number")
    def _deal(self, _: Any = None) -> None:
        # The browser holds the next question too, so moving on does not wait for the kernel.
        self._question = drill_question(self._seed, self.number)
        self.cards = self._cards(range(self.number, self.number + 2))

    def _deck(self) -> dict[str, Any]:
        return self._cards(range(1, _EXPORTED_QUESTIONS + 1))

    def _cards(self, numbers: range) -> dict[str, Any]:
        return {str(number): drill_question(self._seed, number).card for number in numbers}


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


def drill(seed: int = 0) -> Drill:
    """Ask one prediction after another, without end. The seed decides which.

    >>> str(drill(seed=3)) == str(drill(seed=3))
    True
    """
    if not hasattr(seed, "__index__"):
        raise TypeError(f"seed must be a whole number, as in drill(seed=1); got {seed!r}")
    return Drill(operator.index(seed))
