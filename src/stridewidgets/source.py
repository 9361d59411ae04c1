"""Find the code of a function, to show it."""

import ast
import inspect
from collections.abc import Callable
from typing import Any


def definition_of(function: Callable[..., Any]) -> ast.Lambda | ast.FunctionDef | None:
    """The `def` or `lambda` that made a function, or None if its source is not on record."""
    try:
        code = function.__code__
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (AttributeError, OSError, SyntaxError):
        return None
    # Several lambdas can share a line. This one is the innermost that holds all its instructions.
    starts = [(line, column) for line, _, column, end in code.co_positions() if line and end]
    holders = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and getattr(node, "name", "<lambda>") == code.co_name
        and starts
        and all(_holds(node, line, column or 0) for line, column in starts)
    ]
    return holders[-1] if holders else None


def _holds(node: ast.Lambda | ast.FunctionDef, line: int, column: int) -> bool:
    end = node.end_lineno or 0, node.end_col_offset or 0
    return (node.lineno, node.col_offset) <= (line, column) <= end
