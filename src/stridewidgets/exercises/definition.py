"""What an exercise is made of: a task, a reference answer, and the help that goes with them."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pprint import pformat
from typing import Any

from .grading import DEMAND_NAMES, Demand
from .source import as_def
from .values import described

DIFFICULTIES = ("easy", "medium", "hard")


class Text(str):
    """A string that a notebook shows as it reads, with no quotes."""

    __repr__ = str.__str__


@dataclass(frozen=True, repr=False, eq=False)
class Definition:
    """What an author writes. `Exercise` adds the grading."""

    name: str
    task: str
    reference: Any  # a function, or a plain value such as a tuple of strides
    _: KW_ONLY
    inputs: Sequence[Any] = ()  # one argument or tuple of arguments a case
    demands: Sequence[Demand] = ("view",)
    hints: Sequence[str] = ()
    why: str = ""
    mistakes: Sequence[tuple[Any, str]] = ()  # likely wrong answers, each with its own note
    without: Sequence[str] = ()  # operations that would do the learner's work
    difficulty: str = ""
    pass_mark: int | None = None  # how many entries of a dict must be right, if not all
    sections: Mapping[Any, str] = field(default_factory=dict)  # by key, where a miss is taught
    secret: bool = False  # show no solution
    _reached_by: str = ""  # code that gives this exercise, where no variable holds it

    def __post_init__(self) -> None:
        for name in ("inputs", "demands", "hints", "mistakes", "without"):
            if not isinstance(value := getattr(self, name), list | tuple):
                raise TypeError(f"{name} must be a list, even of one; got {described(value)}")
        for demand in self.demands:
            if not callable(demand) and demand not in DEMAND_NAMES:
                raise ValueError(
                    f"unknown demand {demand!r}: give a function or one of {DEMAND_NAMES}"
                )
        if callable(self.reference) and not self.inputs:
            raise ValueError("a reference function needs cases to run on: give inputs=[x, x.t()]")
        if self.difficulty not in ("", *DIFFICULTIES):
            raise ValueError(f"difficulty must be one of {DIFFICULTIES}; got {self.difficulty!r}")
        keys = [*self.reference] if isinstance(self.reference, dict) else []
        if self.pass_mark not in (None, *range(1, len(keys) + 1)):
            raise ValueError(
                f"pass_mark counts entries of a dict, and the reference has {len(keys)}; "
                f"got {self.pass_mark!r}"
            )
        if not isinstance(self.sections, Mapping) or not self.sections.keys() <= {*keys}:
            raise ValueError(f'sections must map keys among {keys} to "lesson.ipynb#A heading"')

    def __repr__(self) -> str:
        return f"{self.name}: {self.task}"

    def solution(self) -> Text:
        """The reference answer as code to paste, under a comment on why it works."""
        if self.secret:
            return Text("# The author of this exercise keeps its solution back.")
        if callable(self.reference):
            # An author's own exercise is likely to be held in a variable of the same name.
            name = self.name if self._reached_by else f"{self.name}_solution"
            code = as_def(self.reference, re.sub(r"\W+|^(?=\d)", "_", name))
        else:
            code = pformat(self.reference, width=88, sort_dicts=False)
        why = textwrap.fill(self.why, 88, initial_indent="# ", subsequent_indent="# ")
        return Text(f"{why}\n{code}".strip())
