"""An exercise: a task, a reference answer, and the help that goes with them."""

import inspect
import os
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pprint import pformat
from typing import Any

import torch

from ..core.source import as_def
from ..core.wording import counted
from .answers import attempts, did_nothing, is_stub, takes
from .evidence import describe_case, draw_trial
from .feedback import Feedback
from .frugality import shows_numpy_copies
from .grading import DEMAND_NAMES, Demand, first_fault
from .mistakes import note_for
from .page import as_page
from .paper import mark
from .trial import Trial
from .values import described, is_blank

DIFFICULTIES = ("easy", "medium", "hard")


class Text(str):
    """A string that a notebook shows as it reads, with no quotes."""

    __repr__ = str.__str__


@dataclass(frozen=True, repr=False, eq=False)
class Exercise:
    """A task whose answers are graded against a reference, on layout as well as values.

    >>> import torch
    >>> x = torch.arange(6).view(2, 3)
    >>> row = Exercise("row", "Return row 1 as a view.", lambda x: x[1], inputs=[x, x.t()])
    >>> row.check(lambda x: x.select(0, 1)).passed, row.check(lambda x: x[1].clone()).passed
    (True, False)
    """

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

    def check(self, answer: Any) -> Feedback:
        """Grade an answer. A blank, wrong or broken one gets a message, never an exception."""
        if is_blank(answer):
            feedback = self._not_attempted()
        elif callable(self.reference):
            with torch.inference_mode(False):  # which turns autograd on, wherever this is called
                feedback = self._try(answer)
        else:
            feedback = mark(self, answer)
        if os.environ.get("STRIDEWIDGETS_STANDALONE"):
            feedback = replace(feedback, page=as_page(self, feedback))
        if feedback.passed:
            return feedback
        gap = " " if feedback.is_blank else "\n"
        return replace(feedback, text=f"{feedback.text}{gap}{self._help(1)}".strip())

    def hint(self, number: int = 1) -> Text:
        """A hint. Each one gives away more than the one before."""
        if not isinstance(number, int) or number < 1:
            raise ValueError(f"hints are numbered from 1, as in .hint(2); got {number!r}")
        if number > len(self.hints):
            count = counted(len(self.hints), "hint")
            return Text(f"This exercise has {count}. {self._help(number)}".strip())
        hint = f"Hint {number} of {len(self.hints)}: {self.hints[number - 1]}"
        return Text(f"{hint}\n{self._help(number + 1)}".strip())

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

    def _try(self, answer: Any) -> Feedback:
        cases = self._cases()
        if not takes(answer, len(cases[0])):
            got = "one with other parameters" if callable(answer) else described(answer)
            wanted = f"a function of ({', '.join(cases[0])}), passed without calling it"
            return _not_yet([f"The answer should be {wanted}, but it is {got}."])
        if is_stub(answer) and did_nothing(Trial.run(answer, cases[0])):
            return self._not_attempted()
        rights = [Trial.run(self.reference, case) for case in cases]
        for right in rights:
            if right.error:
                right.error.add_note(f"The reference of exercise {self.name!r} failed.")
                raise right.error
        yours = attempts(answer, rights)
        if rights[0].result is not None and all(map(did_nothing, yours)):
            return self._not_attempted(": your function returns nothing")
        for number, (right, given) in enumerate(zip(rights, yours, strict=True)):
            if fault := first_fault(right, given, self.demands, self.without):
                earlier = f", after {counted(number, 'case')} that passed" if number else ""
                tried = f"Tried with {describe_case(given.case)}{earlier}."
                lines = [str(fault.reason), note_for(self.mistakes, rights, yours, number), tried]
                return _not_yet(lines, draw_trial(right, given, fault))
        is_unseen = yours[0].trace.has_numpy > rights[0].trace.has_numpy
        if "frugal" in self.demands and is_unseen and not any(map(shows_numpy_copies, yours)):
            return _not_yet(["NumPy's copies cannot be counted on these inputs. Use torch alone."])
        text = f"Correct on all {counted(len(cases), 'case')}.\n{self.why}".strip()
        return Feedback(True, text, draw_trial(rights[0], yours[0], None))

    def _cases(self) -> list[dict[str, Any]]:
        signature = inspect.signature(self.reference)
        cases = [case if type(case) is tuple else (case,) for case in self.inputs]
        return [signature.bind(*case).arguments for case in cases]

    def _not_attempted(self, detail: str = "") -> Feedback:
        difficulty = f" Difficulty: {self.difficulty}." * bool(self.difficulty)
        return Feedback(False, f"Not attempted yet{detail}.{difficulty}", is_blank=True)

    def _help(self, hint: int) -> str:
        if hint <= len(self.hints):
            what, call = ("a hint", "hint()") if hint == 1 else ("the next", f"hint({hint})")
        elif self.secret:
            return ""
        else:
            what, call = "a worked solution", "solution()"
        if holder := self._reached_by or _variable_holding(self):
            return f"For {what}, run `{holder}.{call}`."
        return f"For {what}, put `{call}` in place of `check(...)`."


def _not_yet(lines: Sequence[str], picture: str = "") -> Feedback:
    text = "\n".join(["Not yet.", *(line.strip() for line in lines if line)])
    return Feedback(False, text, picture)


def _variable_holding(exercise: Exercise) -> str:
    """The caller's name for an exercise, such as `last_column` or `homework.last_column`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    # IPython keeps each shown value under names that start with an underscore.
    scope = {n: x for n, x in {**frame.f_globals, **frame.f_locals}.items() if n[:1].isalpha()}
    for name, held in [*scope.items()]:
        if inspect.ismodule(held):
            scope |= {f"{name}.{inner}": x for inner, x in vars(held).items() if x is exercise}
    return next((name for name, held in scope.items() if held is exercise), "")
