"""Run the expression of a prediction on stand-ins for the caller's tensors."""

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ...core.sharing import shares_memory
from ...core.snapshots import Snapshot
from ...core.source import definition_of
from ...diagnosis.explaining import Explanation, explain
from ...pictures.drawing import draw
from ...pictures.subject import Subject
from .sizing import affordable

_ARRAYS = (torch.Tensor, np.ndarray)
_KEEP_INDEX_ORDER = ("clone", "contiguous", "flatten", "ravel", "reshape", "to")


@dataclass(frozen=True)
class Run:
    code: str
    inputs: dict[str, Snapshot]
    explanation: Explanation
    result: Snapshot | None  # None after an error
    picture: str


def run_expression(expression: str | Callable[..., Any], inputs: Mapping[str, Any]) -> Run:
    code, known = _read(expression)
    known = {"torch": torch, **known, **inputs}
    tree = ast.parse(code, mode="eval")
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    given = {name: value for name, value in known.items() if name in used}
    scope = affordable(code, given)
    # Read before the run, since an operation such as t_() changes its input's layout.
    before = {name: Snapshot.of(x) for name, x in scope.items() if isinstance(x, _ARRAYS)}

    kept: dict[str, Any] = {}
    source, method = _tap_last_call(tree)
    program = compile(ast.fix_missing_locations(tree), "<prediction>", "eval")
    explanation = explain(
        lambda: kept.setdefault("result", eval(program, {**scope, "_keep": kept.setdefault}))
    )
    _refuse_slips(code, explanation.error, kept)

    shown = {name: scope[name] for name in before}
    if isinstance(kept.get("source"), _ARRAYS):
        if "result" in kept:  # a picture of three would be tall, and the strip shows the input
            shown = {name: x for name, x in shown.items() if not shares_memory(x, kept["source"])}
        shown[source] = kept["source"]
    device = next((str(x.device) for x in given.values() if isinstance(x, torch.Tensor)), "meta")
    subjects = [Subject.of(name, tensor) for name, tensor in shown.items()]
    if "result" not in kept:
        return Run(code, before, explanation, None, _picture(subjects, device))
    is_copy = method in _KEEP_INDEX_ORDER and source in shown and explanation.steps[-1].nbytes
    result = Subject.of("result", kept["result"], code, [*shown].index(source) if is_copy else None)
    return Run(code, before, explanation, result.snapshot, _picture([*subjects, result], device))


def _picture(subjects: list[Subject], device: str) -> str:
    """A stand-in with no values is drawn on the device of the tensor that it stands for."""
    for at, subject in enumerate(subjects):
        if subject.tensor is None:
            storage = replace(subject.snapshot.storage, device=device)
            subjects[at] = replace(subject, snapshot=replace(subject.snapshot, storage=storage))
    return draw(subjects).svg if subjects else ""


def _read(expression: str | Callable[..., Any]) -> tuple[str, dict[str, Any]]:
    """The code of a string or a lambda, and the variables that a lambda brings with it."""
    if isinstance(expression, str):
        return expression.strip(), {}
    if callable(expression) and isinstance(node := definition_of(expression), ast.Lambda):
        variables = expression.__globals__ | dict(inspect.getclosurevars(expression).nonlocals)
        return ast.unparse(node.body), variables
    raise TypeError(
        "expected an expression, as a string or as a lambda whose source can be read, got "
        f'{type(expression).__name__}: write, for example, predict("x.t()", x=x)'
    )


def _tap_last_call(tree: ast.Expression) -> tuple[str, str]:
    """Make `a.b().c()` keep `a.b()` for the picture, and return that code and the name `c`."""
    match tree.body:
        case ast.Call(func=ast.Attribute(value=source, attr=method) as attribute):
            attribute.value = ast.Call(
                ast.Name("_keep", ast.Load()), [ast.Constant("source"), source], []
            )
            return ast.unparse(source), method
    return "", ""


def _refuse_slips(code: str, error: Exception | None, kept: Mapping[str, Any]) -> None:
    """A slip in writing the question must not pass for the answer "error"."""
    if isinstance(error, NameError):
        name = error.name
        raise NameError(f"{code} uses {name}, which predict was not given: add {name}={name}")
    if isinstance(error, AttributeError):
        raise error
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
        raise MemoryError(f"{code} needs more memory than there is: ask about smaller sizes")
    if "result" in kept and not isinstance(kept["result"], _ARRAYS):
        raise TypeError(
            f"{code} gives {type(kept['result']).__name__}, not one tensor: "
            "ask about an expression that gives a tensor"
        )
