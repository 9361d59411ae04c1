"""Write a call as the user would, with the user's own variable names."""

import re
from collections.abc import Iterator
from opcode import opname
from types import FrameType
from typing import Any

import numpy as np
import torch

from .trace import Value

ARRAYS = (torch.Tensor, np.ndarray)
_LIBRARIES = ("torch", "einops", "numpy", "safetensors", "copy", "stridewidgets")
_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "matmul": "@", "and": "&",
    "or": "|", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_CALLED_AS = {"__deepcopy__": "copy.deepcopy", "__array__": "np.asarray", "__bool__": "bool"}
MOST_ITEMS = 32  # of a list that is spelled out or searched


def user_frame(frame: FrameType | None) -> tuple[FrameType | None, str]:
    """The nearest frame of the user's code, and the library function or module that it called."""
    called = ""
    while frame and not frame.f_code.co_filename.startswith("<"):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _LIBRARIES:
            break
        function = frame.f_code.co_qualname
        if function.endswith(".forward"):
            called = function.removesuffix(".forward")
        elif function.endswith(".step"):  # an optimiser
            called = function
        elif package not in ("torch", "stridewidgets") or function in ("save", "load"):
            called = f"{package}.{function}"
        frame = frame.f_back
    return frame, called


def variables(frame: FrameType) -> dict[str, Any]:
    """The variables that this frame's code can mention."""
    local = frame.f_locals
    found = dict(local) if is_function(frame) else {}
    for name in frame.f_code.co_names:
        found.setdefault(name, local[name] if name in local else frame.f_globals.get(name))
    return found


def is_function(frame: FrameType) -> bool:
    return frame.f_code.co_name != "<module>"


def name_in(scope: dict[str, Any], tensor: object) -> str:
    return next((name for name, held in scope.items() if held is tensor), "")


def members(scope: dict[str, Any]) -> Iterator[tuple[str, object]]:
    """What the objects and containers in this scope hold, each with the code to reach it."""
    for name, held in scope.items():
        if type(held).__module__ != "builtins":
            for key, item in getattr(held, "__dict__", {}).items():
                if isinstance(item, ARRAYS):
                    yield f"{name}.{key}", item
        if isinstance(held, torch.nn.Module):
            for path, tensor in (*held.named_parameters(), *held.named_buffers()):
                yield re.sub(r"\.(\d+)", r"[\1]", f"{name}.{path}"), tensor
        elif isinstance(held, torch.nn.Parameter) and held.grad is not None:
            yield f"{name}.grad", held.grad
        elif type(held) in (list, tuple, dict) and len(held) <= MOST_ITEMS:
            for key, item in held.items() if isinstance(held, dict) else enumerate(held):
                if isinstance(item, ARRAYS):
                    yield f"{name}[{literal(key)}]", item


def literal(arg: Any) -> str:
    """An argument as code. Anything with no short, stable spelling is an ellipsis."""
    if isinstance(arg, Value):
        return arg.token
    if isinstance(arg, list | tuple):
        items = ", ".join(map(literal, arg)) if len(arg) <= MOST_ITEMS else "…"
        return f"[{items}]" if isinstance(arg, list) else f"({items}{',' * (len(arg) == 1)})"
    if isinstance(arg, np.number | np.bool):
        return literal(arg.item())
    if isinstance(arg, torch.device):
        return repr(str(arg))
    if isinstance(arg, float) and not np.isfinite(arg):
        return f"float('{arg}')"
    plain = int | float | complex | str | range | torch.dtype | torch.memory_format | None
    return repr(arg) if isinstance(arg, plain) else "…"


def spell_call(
    func: Any, op: str, args: tuple[Any, ...], kwargs: dict[str, Any], frame: FrameType | None
) -> str:
    """The call as code. `frame` tells `x + y` from `x.add(y)`, which torch reports alike."""
    if op in ("__getitem__", "__setitem__"):
        keys = args[1] if isinstance(args[1], tuple) and args[1] else (args[1],)
        indexed = f"{literal(args[0])}[{', '.join(map(_key, keys))}]"
        return indexed if op == "__getitem__" else f"{indexed} = {literal(args[2])}"
    if getattr(func, "__name__", "") == "__get__":
        return f"{literal(args[0])}.{op}"
    symbol = _OPERATORS.get(op.strip("_"))
    if symbol and frame and opname[frame.f_code.co_code[frame.f_lasti]].endswith("_OP"):
        in_place = op.startswith("__i") or (op.endswith("_") and not op.endswith("__"))
        return f" {symbol}{'=' * in_place} ".join(map(literal, args))
    if op.startswith("__r") and (symbol := _OPERATORS.get(op[3:-2].removeprefix("true"))):
        return f" {symbol} ".join(map(literal, args[::-1]))
    if op == "grad":  # it has wrapped each lone tensor in a tuple
        args = tuple(arg[0] if isinstance(arg, tuple) and len(arg) == 1 else arg for arg in args)
    # A function written in Python passes on all its defaults, which the user did not type.
    defaults = getattr(func, "__defaults__", None) or ()
    words = [*map(literal, args)] + [
        f"{key}={literal(arg)}"
        for key, arg in kwargs.items()
        if arg is not None and not any(arg is default for default in defaults)
    ]
    if op in _CALLED_AS:
        return f"{_CALLED_AS[op]}({words[0]})"
    if args and getattr(func, "__qualname__", "").startswith("Tensor"):
        return f"{words[0]}.{op}({', '.join(words[1:])})"
    module = getattr(func, "__module__", None) or "torch"
    home = {"torch._C._nn": "F", "torch.nn.functional": "F", "torch.functional": "torch"}.get(
        module, module.replace("._ops", ".ops")
    )
    path = f"torch.{op.replace('_', '.', 1)}" if home.startswith("torch._C") else f"{home}.{op}"
    return f"{path}({', '.join(words)})"


def _key(key: Any) -> str:
    if isinstance(key, slice):
        parts = ["" if part is None else literal(part) for part in (key.start, key.stop, key.step)]
        return ":".join(parts if parts[2] else parts[:2])
    return "..." if key is Ellipsis else literal(key)
