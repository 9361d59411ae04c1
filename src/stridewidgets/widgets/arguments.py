"""Name a picture's tensors after the code that the caller wrote."""

import ast
import linecache
from itertools import islice
from types import FrameType

_LONGEST = 70


def written_arguments(
    caller: FrameType, positional: int, keywords: list[str]
) -> dict[int | str, str]:
    """The source of the running call's arguments, by place or keyword, where it can be found."""
    spans = caller.f_code.co_positions()
    first, last, start, end = next(islice(spans, caller.f_lasti // 2, None))
    lines = linecache.getlines(caller.f_code.co_filename, caller.f_globals)
    if first is None or last is None or len(lines) < last:
        return {}
    encoded = [line.encode() for line in lines[first - 1 : last]]  # columns count bytes
    encoded[-1] = encoded[-1][:end]
    try:
        source = b"".join(encoded)[start:].decode()
        call = ast.parse(f"({source})", mode="eval").body
    except (SyntaxError, ValueError):
        return {}
    # The running call may be another one, such as map() or a partial, or may unpack its arguments.
    if not (
        isinstance(call, ast.Call)
        and len(call.args) == positional
        and not any(isinstance(argument, ast.Starred) for argument in call.args)
        and {keyword.arg for keyword in call.keywords} >= {*keywords}
    ):
        return {}
    nodes: dict[int | str, ast.expr] = dict(enumerate(call.args))
    nodes.update((str(keyword.arg), keyword.value) for keyword in call.keywords)
    written = {
        key: _indexable(node) if isinstance(key, int) else ast.unparse(node)
        for key, node in nodes.items()
    }
    return {key: code for key, code in written.items() if len(code) <= _LONGEST}


def _indexable(node: ast.expr) -> str:
    """Code that still means the same with an index after it."""
    code = ast.unparse(node)
    return (
        code
        if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
        else f"({code})"
    )
