"""Sort recorded moves into layout copies and the rest, and give each its line and its reason."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Literal, TypeAlias

from ...core.frames import Line
from ...core.layout import Layout
from ...core.wording import format_bytes, why_no_view, why_not_contiguous, why_reordered
from .lines import LineLog
from .profiler import MOVERS, Move
from .sources import Origin, Stack, origin_of, outside_torch

Kind: TypeAlias = Literal["layout", "cast", "transfer", "clone", "move"]

_COPIERS = ("clone", "_to_copy", "AccumulateGrad")  # they make a tensor just to hold the copy
_ADD_TO_BIAS = ("addmm", "addmv", "addbmm", "baddbmm", "_addmm_activation")


@dataclass(frozen=True)
class Copy:
    """One copy that a line made, `count` times over. `nbytes` and `seconds` cover all of them."""

    line: Line
    caller: Line | None
    inside: Line | None
    kind: Kind
    operation: str
    backward: bool
    before: Layout
    after: Layout | None
    reason: str
    count: int
    nbytes: int
    seconds: float

    @property
    def filename(self) -> str:
        return self.line.filename

    @property
    def lineno(self) -> int:
        return self.line.lineno

    def __repr__(self) -> str:
        return f"<Copy: {format_bytes(self.nbytes)} by {self.operation} at {self.line.place}>"


def findings(moves: Iterable[Move], lines: LineLog) -> list[Copy]:
    """Equal moves from one line become one `Copy`. The most bytes come first."""
    read = cache(Line.of)
    groups: dict[tuple[Origin, Kind, object], list[Move]] = defaultdict(list)
    for move in moves:
        if kind := _kind(move):
            details = move.path, move.operands, move.dim, move.reshaped_to
            groups[origin_of(_stack(move, lines), read), kind, details].append(move)
    copies = [_copy(origin, kind, group) for (origin, kind, _), group in groups.items()]
    return sorted(copies, key=lambda copy: -copy.nbytes)


def _copy(origin: Origin, kind: Kind, group: list[Move]) -> Copy:
    move = group[0]
    is_mover = move.path[-1] in MOVERS
    before = move.operands[0 if is_mover else 1].layout
    after = None if is_mover else move.operands[0].layout
    return Copy(
        *origin,
        kind=kind,
        operation=_operation(move.path),
        backward=move.node_moment is not None,
        before=before,
        after=after,
        reason=_reason(move, before, after) if kind == "layout" and after else "",
        count=len(group),
        nbytes=len(group) * _bytes_written(move),
        seconds=sum(move.duration_ns for move in group) / 1e9,
    )


def _kind(move: Move) -> Kind | None:
    """None for what is not worth a mention."""
    *outer, name = move.path
    in_mover = any(step in MOVERS for step in outer)
    if name in MOVERS:
        return "move" if not in_mover and _bytes_written(move) else None
    if len(move.operands) < 2 or not move.operands[0].layout.shape or not _bytes_written(move):
        return None  # torch casts every Python number that meets a tensor
    after, before = move.operands
    if before.device != after.device:
        return "transfer"
    if before.dtype != after.dtype:
        return "cast"
    if outer and outer[-1] in _COPIERS and before.layout.shape == after.layout.shape:
        return "clone" if before.layout.runs == after.layout.runs else "layout"
    return None if in_mover or (outer and outer[-1] in _ADD_TO_BIAS) else "move"


def _bytes_written(move: Move) -> int:
    first = move.operands[0]
    match move.path[-1]:
        case "cat":
            return sum(part.layout.numel * part.dtype.itemsize for part in move.operands)
        case "gather":
            elements = move.operands[1].layout.numel
        case "index_select" if first.layout.numel and first.layout.shape:
            picked = move.operands[1].layout.numel
            elements = first.layout.numel // first.layout.shape[move.dim or 0] * picked
        case _:
            elements = first.layout.numel
    return elements * first.dtype.itemsize


def _operation(path: tuple[str, ...]) -> str:
    """The call as it was written and the step that copied, as in `matmul > reshape`."""
    called, *inner = path
    steps = [step for step in inner if step not in ("copy_", "clone", called) and step[0] != "_"]
    return f"{called} > {steps[-1]}" if steps else called


def _reason(move: Move, before: Layout, after: Layout) -> str:
    shape = move.reshaped_to
    if shape and prod(shape) == before.numel and (blocked := why_no_view(before, shape)):
        return blocked
    reason = why_not_contiguous(before)
    if not reason or (before.is_dense and not after.is_contiguous):
        reason = why_reordered(before, after)
    if "AccumulateGrad" in move.path:
        return f"a gradient takes its parameter's strides: {reason}"
    return reason


def _stack(move: Move, lines: LineLog) -> Stack | None:
    """The line that was running or, in backward, the forward line that made the node."""
    stack = lines.stack_at(move.moment)
    if move.node_moment is None or move.forward_moment is None:
        return stack
    # Python code that backward calls, such as a hook, answers for its own copies.
    in_hook = outside_torch(stack) is not outside_torch(lines.stack_at(move.node_moment))
    return stack if in_hook else lines.stack_at(move.forward_moment)
