"""An exercise: a task, a reference answer, and the help that goes with them."""

import inspect
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..core.source import as_def
from ..core.wording import counted
from .answers import attempts, did_nothing, is_stub, takes
from .evidence import describe_case, draw_case, draw_trial
from .feedback import Feedback, full_stop
from .grading import DEMAND_NAMES, Demand, first_fault, same_behaviour
from .trial import Trial
from .values import described, is_blank, plain_fault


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
    without: Sequence[str] = ()
    difficulty: str = ""
    pass_mark: int | None = None
    sections: Mapping[Any, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("inputs", "demands", "hints", "mistakes"):
            if not isinstance(value := getattr(self, name), list | tuple):
                raise TypeError(f"{name} must be a list, even of one; got {described(value)}")
        for demand in self.demands:
            if not callable(demand) and demand not in DEMAND_NAMES:
                raise ValueError(
                    f"unknown demand {demand!r}: give a function or one of {DEMAND_NAMES}"
                )
        if callable(self.reference) and not self.inputs:
            raise ValueError("a reference function needs cases to run on: give inputs=[x, x.t()]")

    def __repr__(self) -> str:
        return f"{self.name}: {self.task}"

    def check(self, answer: Any) -> Feedback:
        """Grade an answer. A blank, wrong or broken one gets a message, never an exception."""
        if is_blank(answer):
            return self._not_attempted()
        if callable(self.reference):
            return self._check_function(answer)
        picture = draw_case({"x": self.inputs[0]}) if self.inputs else ""
        reason = plain_fault(self.reference, answer)
        if reason is None:
            return Feedback(True, f"Correct.\n{self.why}".strip(), picture)
        notes = [note for wrong, note in self.mistakes if not plain_fault(wrong, answer)]
        return self._not_yet([reason, *notes[:1]], picture)

    def hint(self, number: int = 1) -> Text:
        """A hint. Each one gives away more than the one before."""
        if not isinstance(number, int) or number < 1:
            raise ValueError(f"hints are numbered from 1, as in .hint(2); got {number!r}")
        if number > len(self.hints):
            return Text(
                f"This exercise has {counted(len(self.hints), 'hint')}. {self._help(number)}"
            )
        hint = f"Hint {number} of {len(self.hints)}: {self.hints[number - 1]}"
        return Text(f"{hint}\n{self._help(number + 1)}")

    def solution(self) -> Text:
        """The reference answer as code to paste, under a comment on why it works."""
        answer = self.reference
        code = as_def(answer, self.name.replace("-", "_")) if callable(answer) else repr(answer)
        why = textwrap.fill(self.why, 88, initial_indent="# ", subsequent_indent="# ")
        return Text(f"{why}\n{code}".strip())

    def _check_function(self, answer: Any) -> Feedback:
        cases = self._cases()
        if not takes(answer, len(cases[0])):
            got = "one with other parameters" if callable(answer) else described(answer)
            wanted = f"a function of ({', '.join(cases[0])}), passed without calling it"
            return self._not_yet([f"The answer should be {wanted}, but it is {got}."])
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
            if fault := first_fault(right, given, self.demands):
                earlier = f", after {counted(number, 'case')} that passed" if number else ""
                tried = f"Tried with {describe_case(given.case)}{earlier}."
                lines = [str(fault.reason), self._diagnosis(rights, yours, number), tried]
                return self._not_yet(lines, draw_trial(right, given, fault))
        text = f"Correct on all {counted(len(cases), 'case')}.\n{self.why}".strip()
        return Feedback(True, text, draw_trial(rights[0], yours[0], None))

    def _cases(self) -> list[dict[str, Any]]:
        signature = inspect.signature(self.reference)
        cases = [case if type(case) is tuple else (case,) for case in self.inputs]
        return [signature.bind(*case).arguments for case in cases]

    def _diagnosis(self, rights: list[Trial], yours: list[Trial], failed: int) -> str:
        """The note of a known mistake that acts as this answer does, or else a hazard in it."""
        # Wrong values point to the same mistake whether they come as a view or as a copy.
        in_layout = not first_fault(rights[failed], yours[failed], [])
        for wrong, note in self.mistakes:
            pairs = zip(attempts(wrong, rights), yours, strict=True)
            if all(same_behaviour(*pair, in_layout) for pair in pairs):
                return note
        hazards = yours[failed].explanation.hazards
        return full_stop(f"Take care: {hazards[0].reason}") if hazards else ""

    def _not_attempted(self, detail: str = "") -> Feedback:
        return Feedback(False, f"Not attempted yet{detail}. {self._help(1)}")

    def _not_yet(self, lines: Sequence[str], picture: str = "") -> Feedback:
        text = "\n".join(["Not yet.", *(line.strip() for line in lines if line), self._help(1)])
        return Feedback(False, text, picture)

    def _help(self, hint: int) -> str:
        from ..course import COURSE  # made of this class, so it cannot be imported above

        call = f'sw.exercise("{self.name}")' if COURSE.get(self.name) is self else ""
        if hint > len(self.hints):
            return f"For a worked solution, run `{call}.solution()`."
        if hint == 1:
            return f"For a hint, run `{call}.hint()`."
        return f"For the next, run `{call}.hint({hint})`."
