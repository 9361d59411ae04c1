"""Tell the user's code from a library's, and name a line of either for people."""

import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Literal, NamedTuple, TypeAlias

import torch

Stack: TypeAlias = tuple[CodeType, int, "Stack | None"]  # a line, and the stack that called it

_TORCH = Path(torch.__file__).parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_GENERATED = re.compile("^<eval_with_key>|torchinductor_")  # code written by torch.compile and fx
# How torch's one-line wrappers begin, such as those of Linear, softmax and Sequential.
_PASSES_ON = ("return ", "ret = ", "input = module(")


@dataclass(frozen=True)
class Line:
    """A line of source code. `place` names it briefly, as in `model.py:12`."""

    filename: str
    lineno: int
    text: str
    place: str

    @classmethod
    def read(cls, filename: str, lineno: int) -> "Line":
        linecache.checkcache(filename)  # the file may have been edited and reloaded
        text = linecache.getline(filename, lineno).strip()
        return cls(filename, lineno, text, _place(filename, lineno))


class Origin(NamedTuple):
    """The lines of a stack that a reader needs."""

    line: Line  # the innermost one outside torch
    caller: Line | None  # the user's own, where `line` is a library's
    inside: Line | None  # torch's, where it does more than pass the call on


_UNKNOWN = Line("<unknown>", 0, "", "an unknown line, after a debugger took over")


def origin_of(stack: Stack | None, read: Callable[[str, int], Line]) -> Origin:
    """`read` is `Line.read`, behind whatever cache the caller wants."""

    def line_of(stack: Stack) -> Line:
        return read(stack[0].co_filename, stack[1])

    line = caller = outside_torch(stack)
    if not line:
        return Origin(_UNKNOWN, None, None)
    while caller and _owner(caller[0].co_filename) != "user":
        caller = caller[2]
    while stack and stack is not line and line_of(stack).text.startswith(_PASSES_ON):
        stack = stack[2]
    return Origin(
        line_of(line),
        line_of(caller) if caller and caller is not line else None,
        line_of(stack) if stack and stack is not line else None,
    )


def outside_torch(stack: Stack | None) -> Stack | None:
    while stack and _owner(stack[0].co_filename) == "torch":
        stack = stack[2]
    return stack


@cache
def is_worth_naming(filename: str) -> bool:
    return _owner(filename) is not None


@cache
def _owner(filename: str) -> Literal["user", "library", "torch"] | None:
    """Whose file this is, or None for plumbing whose lines would explain nothing."""
    path = Path(filename)
    if path.is_relative_to(_TORCH):
        return "torch" if path.is_relative_to(_TORCH / "nn") and path.stem != "module" else None
    if path.parent == Path(__file__).parent or filename.startswith("<frozen"):
        return None
    if _INSTALL_FOLDERS.intersection(path.parts) or _GENERATED.search(filename):
        return "library"
    return None if path.is_relative_to(_STANDARD_LIBRARY) else "user"


def _place(filename: str, lineno: int) -> str:
    # A notebook cell is compiled under a temporary file name, which only IPython can translate.
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if shell and (cell := shell.compile.format_code_name(filename)):
        return f"{' '.join(cell)}, line {lineno}"
    return f"{_shortened(filename, os.getcwd())}:{lineno}"  # noqa: PTH109


@cache
def _shortened(filename: str, here: str) -> str:
    path = Path(filename)
    for folder in path.parents:
        if folder.name in _INSTALL_FOLDERS or folder == Path(here):
            return path.relative_to(folder).as_posix()
    return filename
