"""Whose code a file is, and how to name one of its lines for people."""

import linecache
import os
import re
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, Literal

import torch

Owner = Literal["user", "library", "torch", "plumbing"]

_TORCH = Path(torch.__file__).parent
_PACKAGE = Path(__file__).parent.parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_GENERATED = re.compile("^<eval_with_key>|torchinductor_")  # code written by torch.compile and fx
_TIMED = re.compile(r"\A\s*%%time\b.*\n(?:[ \t]*\n)*((?s:.*))|^[ \t]*%time[ \t]+(.*)", re.MULTILINE)


@cache
def owner_of(filename: str) -> Owner:
    """Plumbing is Python's own library and this toolkit, whose lines would explain nothing."""
    path = Path(filename)
    if path.is_relative_to(_TORCH):
        return "torch"
    if path.is_relative_to(_PACKAGE):  # an exercise's reference stands in for a learner's answer
        return "user" if path.is_relative_to(_PACKAGE / "course") else "plumbing"
    if _INSTALL_FOLDERS.intersection(path.parts) or _GENERATED.search(filename):
        return "library"
    in_python = filename.startswith("<frozen") or path.is_relative_to(_STANDARD_LIBRARY)
    return "plumbing" if in_python else "user"


@dataclass(frozen=True)
class Line:
    """A line of source. `place` names it briefly, as in `model.py:12` or `cell [3], line 2`."""

    filename: str
    lineno: int
    text: str
    place: str

    @classmethod
    def read(cls, filename: str, lineno: int) -> "Line":
        linecache.checkcache(filename)  # the file may have been edited and reloaded
        text = linecache.getline(filename, lineno).strip()
        if cell := _cell_of(filename):
            name, skipped = cell
            return cls(filename, lineno + skipped, text, f"{name}, line {lineno + skipped}")
        return cls(filename, lineno, text, f"{_shortened(filename, os.getcwd())}:{lineno}")  # noqa: PTH109

    @classmethod
    def of(cls, code: CodeType, lineno: int) -> "Line":
        """Like `read`, but knowing the code, it also finds a line that ran under `%%time`."""
        if code.co_filename.startswith("<timed ") and (found := _timed_source(code)):
            number, typed, start = found
            lineno += typed.count("\n", 0, start)
            text = typed.split("\n")[lineno - 1].strip()
            return cls(code.co_filename, lineno, text, f"cell [{number}], line {lineno}")
        return cls.read(code.co_filename, lineno)


def running_shell() -> Any:
    """IPython's shell, or None. Asking does not import IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _timed_source(code: CodeType) -> tuple[int, str, int] | None:
    """A cell's number and text, and where this code starts in it. IPython keeps no such record."""
    shell = running_shell()
    for number, typed in reversed([*enumerate(shell.history_manager.input_hist_raw)]):
        parts = [*_TIMED.finditer(typed)]
        if code.co_name == "<module>":  # not a function, so it is in the cell that is running
            only = parts[0] if len(parts) == 1 else None
            return only and (number, typed, only.start(only.lastindex or 0))
        for part in parts:
            with suppress(SyntaxError):
                source = shell.transform_cell(part[part.lastindex or 0])
                if _defines(shell.compile(source, code.co_filename, "exec"), code):
                    return number, typed, part.start(part.lastindex or 0)
    return None


def _defines(outer: CodeType, code: CodeType) -> bool:
    return any(c == code or _defines(c, code) for c in outer.co_consts if isinstance(c, CodeType))


def _cell_of(filename: str) -> tuple[str, int] | None:
    """The notebook cell compiled under this name, and how many of its first lines IPython cut."""
    shell = running_shell()
    entry: Any = linecache.cache.get(filename, ())
    if not (shell and len(entry) == 4 and owner_of(filename) == "user"):
        return None
    # IPython 7 keeps a list of its cells. Later versions give a cell no modification time.
    if entry[1] is not None and filename not in getattr(linecache, "_ipython_cache", ()):
        return None
    source = "".join(entry[2])
    code, history = source.strip(), shell.history_manager
    cells = [*enumerate(zip(history.input_hist_raw, history.input_hist_parsed, strict=False))]
    for number, (typed, run) in reversed(cells):
        if code == run.strip():
            return f"cell [{number}]", _lines_before(typed.strip(), typed)
        if typed.lstrip().startswith("%") and code in typed:  # the code of a magic
            return f"cell [{number}]", _lines_before(code, typed) - _lines_before(code, source)
    return "a cell", 0


def _lines_before(part: str, whole: str) -> int:
    return whole.count("\n", 0, whole.rindex(part))


@cache
def _shortened(filename: str, here: str) -> str:
    path = Path(filename)
    for folder in path.parents:
        if folder.name in _INSTALL_FOLDERS or folder == Path(here):
            return path.relative_to(folder).as_posix()
    return filename
