"""Why a tensor has its layout, and why a line of code views, copies, fails or corrupts."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...core.arrays import Array
from .portrait import portray
from .recording import record
from .results import Explanation, Fix, Hazard, Step
from .spelling import ARRAYS, name_in, variables
from .story import tell

__all__ = ["Explanation", "Fix", "Hazard", "Step", "explain"]


def explain(subject: Array | Callable[[], object]) -> Explanation:
    """Say what layout a tensor has, or run a function once and say what each step did.

    >>> import torch
    >>> x = torch.zeros(3, 4)
    >>> explanation = explain(lambda: x.t().view(-1))
    >>> explanation.outcome, explanation.culprit.call, explanation.fixes[0].code
    ('error', 'x.t()', 'x.t().reshape(-1)')
    """
    if isinstance(subject, ARRAYS):
        return portray(subject, name_in(variables(sys._getframe(1)), subject) or "tensor")
    if not callable(subject):
        raise TypeError(
            f"explain takes a tensor, a NumPy array or a function, got {type(subject).__name__}: "
            "write explain(x) or explain(lambda: x.t().view(-1))"
        )
    try:
        with suppress(ValueError):  # a built-in may have no signature
            inspect.signature(subject).bind()
    except TypeError as missing:
        raise TypeError(
            f"explain calls the function with no arguments, but it is {missing}: "
            "write explain(lambda: f(x))"
        ) from None
    if not inspect.isfunction(subject):
        return tell(record(subject, {}))
    words = subject.__code__.co_names
    scope: dict[str, Any] = {word: subject.__globals__.get(word) for word in words}
    for name, cell in zip(subject.__code__.co_freevars, subject.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            scope[name] = cell.cell_contents
    return tell(record(subject, scope))
