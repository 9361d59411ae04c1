"""What to call a tensor and its dimensions, from the user's own text."""

import ast
from collections.abc import Mapping

from ...core.trace import Call, Value


def name_of(value: Value, call: Call | None = None) -> str:
    """Its name in backticks, as `call` spells it if that can be told, or else a description."""
    if code := code_of(value, call):
        return f"`{code}`"
    if value.op and value.op.call.user and value.op.call.user.text:
        return f"a {'view taken' if value.parent else 'tensor made'} by `{value.op.call.text}`"
    return f"a tensor in `{value.memory.name}`" if value.memory.name else "the tensor"


def call_name(call: Call, operation: str = "") -> str:
    """The user's text for a call, with the operation too if a library made it."""
    if call.is_direct:
        return f"`{call.text}`"
    return f"`{operation or call.name}` (inside `{call.text}`)"


def code_of(value: Value, call: Call | None = None) -> str:
    """The user's code for a tensor, or "" if they wrote none."""
    if call and call.user and (subject := subject_of(call)) and value is call.source:
        return call.user.brief(subject)
    maker = value.op and value.op.call
    if (
        maker
        and maker.user
        and maker.is_direct
        and [maker.result] == maker.ops[-1].outputs == [value]
    ):
        is_expression = isinstance(maker.user.whole, ast.expr)
        return maker.user.assigned or maker.user.text * is_expression
    return value.name


def subject_of(call: Call) -> ast.expr | None:
    """The node of a call's first input. Inside `F.linear(x, w)`, torch may well start with `w`."""
    if not (call.user and call.is_direct) or call.ops[0].name in ("cat", "stack"):
        return None
    is_plain = len(call.inputs) == 1 or len(call.ops) == 1
    return call.user.subject if is_plain or isinstance(call.user.node, ast.Subscript) else None


def _has_same_rows(a: Value, b: Value) -> bool:
    return len(a.shape) == len(b.shape) and a.shape[:-1] == b.shape[:-1]


def dim_names(value: Value, given: Mapping[Value, list[str]]) -> list[str]:
    """The names that reach this tensor's dimensions from those given. Some may be ""."""
    dims: list[int | None] = [*range(len(value.shape))]  # each one's place in the earlier tensor
    while value not in given and value.op:
        call = value.op.call
        if earlier := value.parent if call.outcome == "view" else None:
            steps = [*zip(earlier.shape, earlier.strides, strict=True)]
            own = [*zip(value.shape, value.strides, strict=True)]
            places = [steps.index(step) if step in steps else None for step in own]
        elif earlier := next((v for v in call.inputs if _has_same_rows(v, value)), None):
            sizes = enumerate(zip(earlier.shape, value.shape, strict=True))
            places = [dim if old == new else None for dim, (old, new) in sizes]
        else:
            break
        value, dims = earlier, [None if dim is None else places[dim] for dim in dims]
    return [given[value][dim] if value in given and dim is not None else "" for dim in dims]
