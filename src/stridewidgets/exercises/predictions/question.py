"""Turn what torch did into a question, with a verdict for each option."""

import zlib
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.layout import Layout
from ...core.wording import kind_of
from ...diagnosis.explaining import Explanation
from ...pictures.picture import Picture
from ..feedback import full_stop
from .expressions import observe
from .myths import wrong_strides

_PROMPTS = {"outcome": "View, copy or error?", "strides": "Which strides does the result have?"}
_TRUTHS = {
    "view": "It is a view: the result lives in storage that was already there.",
    "copy": "It is a copy: the same values, in new storage.",
    "new": "The result is in new storage, which counts as a copy.",
    "error": "It is an error.",
}


@dataclass(frozen=True)
class Question:
    """What is asked, and everything to show once a choice is made. It holds no tensor."""

    prompt: str
    code: str
    inputs: tuple[str, ...]  # one line for each tensor that the code uses
    verdicts: dict[str, str]  # for each option, what to tell someone who chose it
    answer: str
    reasons: tuple[str, ...]
    picture: Picture

    def __str__(self) -> str:
        """The question alone."""
        lines = [*self.inputs, self.code, "Options: " + " | ".join(self.verdicts)]
        return "\n  ".join([f"Predict: {self.prompt}", *lines])

    @property
    def card(self) -> dict[str, Any]:
        """The question for the browser. A message to it does not keep the order of a dict."""
        # Packed, a picture takes an eighth of the room, and a page holds a whole drill of them.
        picture = b64encode(zlib.compress(self.picture.script.encode())).decode()
        return vars(self) | {"verdicts": [*self.verdicts.items()], "picture": picture}

    def option_for(self, choice: str | Sequence[int]) -> str:
        option = str(tuple(choice) if isinstance(choice, list | tuple) else choice).strip().lower()
        if option not in self.verdicts:
            raise ValueError(f"{choice!r} is not an option: choose {' or '.join(self.verdicts)}")
        return option


def pose(expression: str | Callable[..., Any], ask: str, inputs: Mapping[str, Any]) -> Question:
    if ask not in _PROMPTS:
        raise ValueError(f'ask must be "outcome" or "strides"; got {ask!r}')
    seen = observe(expression, inputs)
    outcome, reasons = seen.outcome, _reasons(seen.code, seen.explanation)
    if ask == "outcome":
        answer: str = "copy" if outcome == "new" else outcome
        myths = dict.fromkeys(["view", "copy", "error"], "")
        truth = _TRUTHS[outcome]
    elif seen.result is None or not seen.result.layout.shape:
        gives = "a 0-dimensional tensor" if seen.result else f"an error ({seen.explanation.reason})"
        raise ValueError(
            f'{seen.code} gives {gives}, so it has no strides: leave out ask="strides"'
        )
    else:
        layout = seen.result.layout
        wrong = wrong_strides(seen.result, [source.layout for source in seen.inputs.values()])
        answer = str(layout.strides)
        # Sorted, so that an option's place says nothing.
        myths = {str(key): wrong.get(key, "") for key in sorted([*wrong, layout.strides])}
        truth = f"The strides are {answer}."
        reasons += _first_steps(layout)
    verdicts = {}
    for option, myth in myths.items():
        opening = "Right." if option == answer else f"Not {option}."
        verdicts[option] = " ".join(filter(None, [opening, myth, truth]))
    return Question(
        prompt=_PROMPTS[ask],
        code=seen.code,
        inputs=tuple(f"{name}: {snapshot.layout}" for name, snapshot in seen.inputs.items()),
        verdicts=verdicts,
        answer=answer,
        reasons=tuple(reasons),
        picture=seen.picture,
    )


def _reasons(code: str, explanation: Explanation) -> list[str]:
    steps = explanation.steps
    lines = [f"`{step.call}`: {step.reason}" for step in steps]
    if not steps or steps[-1].call.split() != code.split():  # torch ran nothing for the last part
        if steps and steps[-1].layout and steps[-1].reason == explanation.reason:
            kind = kind_of(steps[-1].layout)
            lines.append(f"That is {kind}. The rest of `{code}` returns it as it is")
        elif not (steps and steps[-1].outcome == "error"):
            lines.append(f"`{code}`: {explanation.reason}")
    lines += [f"Take care: {hazard.reason}" for hazard in explanation.hazards]
    return [*map(full_stop, lines)]


def _first_steps(layout: Layout) -> list[str]:
    """The strides, as the first move that each dimension makes."""
    dims = range(len(layout.shape))
    moves = [
        f"along dim {dim} leads to {layout.position([int(each == dim) for each in dims])}"
        for dim in dims
        if layout.numel and layout.shape[dim] > 1
    ]
    return [f"From position {layout.offset}, one move {'; one '.join(moves)}."] if moves else []
