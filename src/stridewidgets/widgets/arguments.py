"""Name a picture's tensors after the code that the caller wrote."""

import ast
from types import FrameType

from ..core.sites import ATOMS, Site

_LONGEST = 70


def written_arguments(
    caller: FrameType, positional: int, keywords: list[str]
) -> dict[int | str, str]:
    """The source of the running call's arguments, by place or keyword, where it is on record."""
    call = Site(caller, in_any_file=True).node
    # The running call may be another one, such as map() or a partial, or may unpack its arguments.
    if not (
        isinstance(call, ast.Call)
        and len(call.args) == positional
        and not any(isinstance(argument, ast.Starred) for argument in call.args)
    ):
        return {}
    written: dict[int | str, str] = dict(enumerate(map(_indexable, call.args)))
    written |= {k.arg: ast.unparse(k.value) for k in call.keywords if k.arg and k.arg in keywords}
    return {key: code for key, code in written.items() if len(code) <= _LONGEST}


def _indexable(node: ast.expr) -> str:
    """Code that still means the same with an index after it."""
    return ast.unparse(node) if isinstance(node, ATOMS) else f"({ast.unparse(node)})"
