"""The tensors and arrays that some code can reach before it runs.

Torch does not report NumPy's allocations, so only this tells an old array from a new one.
"""

import gc
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from .arrays import ARRAYS, Array
from .frames import owner_of

_MOST_OBJECTS = 2000
_OF_A_CLASS = (FunctionType, property, staticmethod, classmethod, np.ndarray, list, dict)


class Reach(NamedTuple):
    arrays: list[tuple[Array, str, bool]]  # each, its variable, and whether it is that variable
    is_whole: bool  # no place where an array could be was passed over
    has_numpy: bool


def variables_of(code: CodeType, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The variables of a namespace that this code names."""
    named = {name: namespace[name] for name in code.co_names if name in namespace}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            named |= variables_of(inner, namespace)
    return named


def reach(start: object) -> Reach:
    """Search from a function or a dict of variables, nearest first."""
    arrays: list[tuple[Array, str, bool]] = []
    is_whole, has_numpy = True, False
    pending: deque[tuple[Any, str, bool]] = deque([(start, "", True)])
    seen = set()
    while pending:
        held, name, is_named = pending.popleft()
        if id(held) in seen:
            continue
        seen.add(id(held))
        kind = type(held)
        has_numpy |= held is np or issubclass(kind, np.ndarray)
        if issubclass(kind, ARRAYS):
            arrays.append((held, name, is_named))
        elif issubclass(kind, torch.nn.Module):  # large, and its tensors need no search
            is_whole = False
        else:
            for inner, variable in islice(_inside(held, held is start), _MOST_OBJECTS):
                pending.append((inner, variable or name, bool(variable)))
            if len(seen) + len(pending) > _MOST_OBJECTS:
                return Reach(arrays, False, has_numpy)
    return Reach(arrays, is_whole, has_numpy)


def _inside(held: Any, is_start: bool) -> Iterator[tuple[object, str]]:
    """What an object refers to, each with the name of its variable, if it is one."""
    if is_start and type(held) is dict:
        yield from ((inner, name) for name, inner in held.items())
    elif type(held) is FunctionType:
        if owner_of(held.__code__.co_filename) == "user" or is_start:
            yield from _inside(variables_of(held.__code__, held.__globals__), True)
            for name, cell in zip(held.__code__.co_freevars, held.__closure__ or (), strict=True):
                with suppress(ValueError):  # not assigned yet
                    yield cell.cell_contents, name
            yield held.__defaults__, ""
    elif issubclass(type(held), type):
        yield from ((inner, "") for inner in vars(held).values() if type(inner) in _OF_A_CLASS)
    elif issubclass(type(held), ModuleType):
        if owner_of(vars(held).get("__file__") or "<frozen>") == "user":
            yield vars(held), ""
    else:
        contents = held if type(held) is list else gc.get_referents(held)
        yield from ((inner, "") for inner in contents)
