"""The place in the source that a frame is running, and the user's own text there."""

import ast
import linecache
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any, cast

from executing import Source

from .frames import Line, owner_of

ATOMS = ast.Name | ast.Attribute | ast.Call | ast.Subscript  # need no brackets before . or [
_STEPS = ast.stmt | ast.Call | ast.Attribute | ast.Subscript | ast.BinOp | ast.UnaryOp | ast.Compare
_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.Module
LOOPS = ast.For | ast.While | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def compiled(expression: str) -> CodeType:
    """An expression for `eval`, with its source on record, so that its steps can be quoted."""
    filename = f"<{expression}>"
    linecache.cache[filename] = len(expression), None, expression.splitlines(True), filename
    return compile(expression, filename, "eval")


class Site:
    """One instruction. It has a `node` if it is in the user's code and the source is on record."""

    def __init__(self, running: FrameType | TracebackType, in_any_file: bool = False) -> None:
        if isinstance(running, TracebackType):
            frame, self.lineno, instruction = running.tb_frame, running.tb_lineno, running.tb_lasti
        else:
            frame, self.lineno, instruction = running, running.f_lineno, running.f_lasti
        self.code = frame.f_code
        self.owner = owner_of(self.code.co_filename)
        self.node: ast.expr | ast.stmt | None = None
        self.calls_method = False  # as x.t() does, and torch.t(x) does not
        if self.owner == "user" or in_any_file:  # a library's files are slow to parse
            found = Source.executing(running)
            self._lines = found.source.lines
            self.node = cast(Any, found.node) or _node_at(found.statements, self.code, instruction)
            match self.node:
                case ast.Call(func=ast.Attribute(value=owner)):
                    while isinstance(owner, ast.Attribute):
                        owner = owner.value
                    held = isinstance(owner, ast.Name) and frame.f_globals.get(owner.id)
                    self.calls_method = not isinstance(held, ModuleType)

    def quote(self, node: ast.expr | ast.stmt) -> str:
        """The text of a node of this file, exactly as it was written."""
        lines = [line.encode() for line in self._lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]  # columns count bytes
        return b"\n".join(lines)[node.col_offset :].decode()

    def brief(self, node: ast.expr | ast.stmt) -> str:
        """The same on one line. Of a loop, only its head."""
        if isinstance(node, ast.For):
            return f"for {self.brief(node.target)} in {self.brief(node.iter)}"
        return self.quote(node) if node.lineno == node.end_lineno else ast.unparse(node)

    @cached_property
    def whole(self) -> ast.expr | ast.stmt | None:
        """The node, widened from the `x[0]` of `x[0] = 1` to its statement."""
        node = self.node
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return next(each for each in ancestors(node) if isinstance(each, ast.stmt))
        return node

    @cached_property
    def text(self) -> str:
        return self.brief(self.whole) if self.whole else ""

    @cached_property
    def line(self) -> Line:
        return Line.of(self.code, self.lineno)

    @property
    def called(self) -> str:
        """The name of the function, method or attribute, as the user wrote it."""
        node = self.node.func if isinstance(self.node, ast.Call) else self.node
        return getattr(node, "attr", "") or getattr(node, "id", "")

    @property
    def subject(self) -> ast.expr | None:
        """What is worked on: the `x` of `x.t()`, `torch.t(x)`, `x.T`, `x[0]` and `x += 1`."""
        match self.node:
            case ast.Call(func=ast.Attribute(value=subject)) if self.calls_method:
                return subject
            case ast.Call(args=[subject, *_]) | ast.AugAssign(target=subject):
                return subject
            case ast.Attribute(value=subject) | ast.Subscript(value=subject):
                return subject
        return None

    @property
    def assigned(self) -> str:
        """The variable that gets the value of this expression, if one does."""
        for above in islice(ancestors(self.node), 2):
            if isinstance(above, ast.Assign):
                target, value = above.targets[0], above.value
                pairs = [(target, value)]
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    pairs = [*zip(target.elts, value.elts, strict=False)]
                for name, given in pairs:
                    if given is self.node and isinstance(name, ast.Name | ast.Attribute):
                        return self.brief(name)
        return ""

    @cached_property
    def in_loop(self) -> bool:
        return any(isinstance(each, LOOPS) for each in ancestors(self.node))


def _node_at(statements: Any, code: CodeType, instruction: int) -> Any:
    """Where `executing` names no node. In IPython it names none on a line such as `a; b`."""
    if len(statements or ()) < 2:
        return next(iter(statements or ()), None)
    line, end_line, column, end_column = next(islice(code.co_positions(), instruction // 2, None))
    if column is None:
        return None
    steps = [node for each in statements for node in ast.walk(each) if isinstance(node, _STEPS)]
    holders = [n for n in steps if holds(n, line, column) and holds(n, end_line, end_column)]
    return max(holders, key=lambda node: len([*ancestors(node)]), default=None)


def holds(node: Any, line: int | None, column: int | None) -> bool:
    """Is this place in the source inside the node, or at one of its ends?"""
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return start <= (line, column) <= end


def scope_of(node: ast.AST) -> ast.AST:
    """The function, cell or file that a node is in."""
    return next(above for above in ancestors(node) if isinstance(above, _SCOPES))


def ancestors(node: ast.AST | None) -> Iterator[ast.AST]:
    """Each node round this one, from the inside out."""
    while node := getattr(node, "parent", None):  # `executing` adds these links
        yield node
