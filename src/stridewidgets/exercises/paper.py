"""Mark an answer that is worked out on paper: a number, a word, a tuple, or a dict of those."""

import re
from pathlib import PurePosixPath
from typing import Any

from .definition import Definition
from .feedback import Feedback
from .illustrations import draw_case
from .values import is_blank, is_same, key_fault, plain_fault


def mark(exercise: Definition, answer: Any) -> Feedback:
    reference, pass_mark = exercise.reference, exercise.pass_mark
    picture = draw_case({"x": exercise.inputs[0]}) if exercise.inputs else ""
    reason, lines, links = plain_fault(reference, answer), [], {}
    passed, verdict = reason is None, "Correct."
    if isinstance(reference, dict) and not key_fault(reference, answer):
        missed = [key for key in reference if not is_same(reference[key], answer[key])]
        if pass_mark:
            right = len(reference) - len(missed)
            score = f"on {right} of {len(reference)}, and the pass mark is {pass_mark}."
            passed, verdict = right >= pass_mark, f"Correct {score}"
            reason = None if passed else f"You are right {score}"
        for key in missed:
            place = exercise.sections.get(key)
            state = f"`{key}` is {'still blank' if is_blank(answer[key]) else 'not right'}."
            if place:
                links[named(place)] = place
            if place or pass_mark:
                lines.append(f"{state} See {named(place)}." if place else state)
    if passed:
        return Feedback(True, "\n".join([verdict, *lines, exercise.why]).strip(), picture, links)
    notes = [note for wrong, note in exercise.mistakes if is_same(wrong, answer)]
    return Feedback(False, "\n".join(["Not yet.", str(reason), *lines, *notes[:1]]), picture, links)


def named(place: str) -> str:
    """A section in words.

    >>> named("02-contiguity.ipynb#Gaps")
    '"Gaps" in lesson 2'
    >>> named("notes/extra.ipynb")
    'extra'
    """
    notebook, _, heading = place.partition("#")
    name = PurePosixPath(notebook).stem
    if number := re.match(r"\d+(?=-)", name):
        name = f"lesson {int(number[0])}"
    return f'"{heading}" in {name}' if heading else name
