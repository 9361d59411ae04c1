"""Compare values: those of tensors, and plain answers such as numbers, tuples and dicts."""

from collections.abc import Mapping
from math import isclose
from reprlib import repr as brief
from typing import Any

import numpy as np
import torch

from ..core.arrays import ARRAYS


def is_blank(answer: Any) -> bool:
    parts = answer.values() if isinstance(answer, Mapping) else answer
    if isinstance(answer, Mapping | list | tuple) and answer:
        return all(map(is_blank, parts))
    return answer is None or answer is ...


def described(value: Any) -> str:
    """A value in a few words, for a message about its type."""
    if isinstance(value, torch.Tensor):
        return "a tensor"
    if isinstance(value, np.ndarray):
        return "a NumPy array"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of length {len(value)}"
    return "a function" if callable(value) else f"the {type(value).__name__} {brief(value)}"


def dtype_fault(wanted: torch.Tensor, given: torch.Tensor) -> str | None:
    if given.dtype == wanted.dtype:
        return None
    return f"The dtype is {given.dtype}, and should be {wanted.dtype}."


def tensor_fault(wanted: torch.Tensor, given: torch.Tensor) -> str | None:
    if given.shape != wanted.shape:
        return f"The shape is {tuple(given.shape)}, and should be {tuple(wanted.shape)}."
    if given.device != wanted.device:
        return f"The device is {given.device}, and should be {wanted.device}."
    try:
        common = torch.promote_types(wanted.dtype, given.dtype)
    except RuntimeError:  # quantized and 8-bit floats compare with nothing else
        return dtype_fault(wanted, given)
    wanted, given = wanted.to(common), given.to(common)
    wrong = ~close(wanted, given)
    if not wrong.any():
        return None
    index = tuple(wrong.nonzero()[0].tolist())
    style = "g" if wanted.is_floating_point() else ""
    has, needs = (format(tensor[index].item(), style) for tensor in (given, wanted))
    first = f"index {index} holds {has}, and should hold {needs}."
    if not wanted.is_complex() and close(wanted.flatten().msort(), given.flatten().msort()).all():
        return f"The right values are there, but in the wrong places: {first}"
    return f"The shape is right, but the values are not: {first}"


def close(wanted: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    """Which elements agree. Another order of adding floats gives slightly other sums."""
    if wanted.is_floating_point() or wanted.is_complex():
        return torch.isclose(given, wanted, rtol=1e-4, atol=1e-4, equal_nan=True)
    return given == wanted


def plain_fault(wanted: Any, given: Any) -> str | None:
    """What is wrong with a plain answer, without saying what is right."""
    wanted, given = plain(wanted), plain(given)
    if is_same(wanted, given):
        return None
    if isinstance(wanted, dict):
        if reason := key_fault(wanted, given):
            return reason
        verdicts: dict[str, list[str]] = {"Right": [], "Not right": [], "Still blank": []}
        for key, value in given.items():
            verdict = "Right" if is_same(wanted[key], value) else "Not right"
            verdicts["Still blank" if is_blank(value) else verdict].append(f"`{key}`")
        return " ".join(f"{name}: {', '.join(keys)}." for name, keys in verdicts.items() if keys)
    if kind_of_answer(given) != kind_of_answer(wanted):
        return f"The answer should be {kind_of_answer(wanted)}, but it is {described(given)}."
    return f"{brief(given)} is not right."


def key_fault(wanted: Mapping[Any, Any], given: Any) -> str | None:
    if isinstance(given, Mapping) and set(given) == set(wanted):
        return None
    return f"The answer should be a dict with the keys {', '.join(map(repr, wanted))}."


def plain(value: Any) -> Any:
    """One spelling for lists, tuples, sizes, arrays and tensors, and for words in any case."""
    if isinstance(value, (*ARRAYS, np.generic)):
        try:
            value = value.tolist()
        except RuntimeError:  # a meta or sparse tensor has no list of values
            return object()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return tuple(map(plain, value))
    return value.strip().lower() if isinstance(value, str) else value


def is_same(wanted: Any, given: Any) -> bool:
    wanted, given = plain(wanted), plain(given)
    if isinstance(wanted, dict):
        return not key_fault(wanted, given) and all(is_same(wanted[k], given[k]) for k in wanted)
    if isinstance(wanted, tuple) and isinstance(given, tuple):
        return len(wanted) == len(given) and all(map(is_same, wanted, given))
    if isinstance(wanted, float) and isinstance(given, int | float):
        return isclose(wanted, given, rel_tol=1e-4)
    return bool(wanted == given)


def kind_of_answer(value: Any) -> str:
    if isinstance(value, tuple):
        return f"a tuple of length {len(value)}"
    if isinstance(value, bool):
        return "True or False"
    if isinstance(value, str):
        return "a word"
    return "a number" if isinstance(value, int | float) else f"a {type(value).__name__}"
