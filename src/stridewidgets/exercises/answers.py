"""Take in a learner's function: can it be called, has it been written, what does it give?"""

import dis
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from .trial import Trial
from .values import is_blank

# All that the bytecode of `def f(x): ...` holds.
_IDLE = {"RESUME", "NOP", "LOAD_CONST", "POP_TOP", "RETURN_VALUE", "RETURN_CONST"}


def attempts(function: Callable[..., Any], rights: list[Trial]) -> list[Trial]:
    """Run a function on the reference's cases, and put its results in the reference's form."""
    trials = [Trial.run(function, right.case) for right in rights]
    if all(right.result is None for right in rights):  # the task is to write in place
        return [replace(trial, result=None) for trial in trials]
    for at, (right, trial) in enumerate(zip(rights, trials, strict=True)):
        # `q, k, v = f(x)` unpacks one stacked tensor as well as it does a tuple.
        count, result = len(right.outputs), trial.result
        if count > 1 and isinstance(result, torch.Tensor) and result.shape[:1] == (count,):
            trials[at] = replace(trial, result=tuple(result))
    return trials


def takes(answer: Any, count: int) -> bool:
    try:
        inspect.signature(answer).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # torch's own functions have no signature to read
        pass
    return True


def did_nothing(trial: Trial) -> bool:
    return not trial.error and is_blank(trial.result) and not any(map(trial.wrote_to, trial.inputs))


def is_stub(function: Callable[..., Any]) -> bool:
    """An empty function and one whose write gets lost differ only in their code."""
    return (
        inspect.isfunction(function) and {i.opname for i in dis.get_instructions(function)} <= _IDLE
    )
