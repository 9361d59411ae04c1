"""Name tensors after the code that the caller wrote."""

import ast
import sys
from collections.abc import Callable

from .sites import ATOMS, Site

_LONGEST = 70


def written_arguments(function: Callable[..., object]) -> dict[int | str, str]:
    """Called from `function`: the source of its arguments, by place or keyword, if on record."""
    caller = sys._getframe(2)
    site = Site(caller, in_any_file=True)
    # The running call may be another one, such as list(map(...)) or that of a partial.
    is_ours = site.called == function.__name__ or caller.f_globals.get(site.called) is function
    if not (is_ours and isinstance(call := site.node, ast.Call)):
        return {}
    written: dict[int | str, str] = {k.arg: ast.unparse(k.value) for k in call.keywords if k.arg}
    if not any(isinstance(argument, ast.Starred) for argument in call.args):
        written.update(enumerate(map(_indexable, call.args)))
    return {key: code for key, code in written.items() if len(code) <= _LONGEST}


def _indexable(node: ast.expr) -> str:
    """Code that still means the same with an index or a method after it."""
    return ast.unparse(node) if isinstance(node, ATOMS) else f"({ast.unparse(node)})"
