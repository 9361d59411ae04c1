"""The record of a run, and the one answer to "view, copy or new?". It holds no tensor.

An `Op` is one of torch's primitives. A `Call` is all the ops of one expression, such as the
`clone` and the `_unsafe_view` of `x.t().reshape(-1)`.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, NamedTuple
from weakref import ref

from .layout import Layout, cached_layout
from .primitives import Primitive
from .sites import Site
from .snapshots import Snapshot, Storage

Outcome = Literal["view", "copy", "new", "error"]


@dataclass(eq=False, slots=True)
class Memory:
    """One buffer. All the storages whose addresses meet have the same one."""

    maker: "Op | None" = None  # the op that allocated it
    name: str = ""  # of the variable that led to it before the run
    is_foreign: bool = False  # torch did not allocate it: NumPy or its like did
    is_new: bool | None = False  # of foreign memory: made in the run? None where nothing tells


class Block(NamedTuple):
    """One storage. Ids and addresses are reused, so it counts only while its owner is alive."""

    owner: ref[Any]
    key: int
    address: int
    nbytes: int
    device: Any
    memory: Memory

    @property
    def storage(self) -> Storage:
        return Storage(self.key, self.address, self.nbytes, str(self.device))


@dataclass(eq=False, slots=True)
class Value:
    """One tensor or array."""

    block: Block
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: Any
    op: "Op | None" = None  # the one that returned it
    name: str = ""  # of the variable that held it before the run

    @property
    def memory(self) -> Memory:
        return self.block.memory

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * int(self.dtype.itemsize)

    @property
    def slots(self) -> tuple[object, ...]:
        """Equal for two tensors whose every index reads the same bytes."""
        return self.memory, self.block.address, self.shape, self.strides, self.offset, self.dtype

    @property
    def layout(self) -> Layout:
        return cached_layout(self.shape, self.strides, self.offset)

    @property
    def snapshot(self) -> Snapshot:
        dtype = str(self.dtype).removeprefix("torch.")
        return Snapshot(self.layout, self.block.storage, dtype, self.dtype.itemsize)

    @property
    def parent(self) -> "Value | None":
        """The tensor that this is a view of."""
        source = self.op.source if self.op else None
        return source if source and source.memory is self.memory else None

    def lineage(self) -> Iterator["Value"]:
        """This tensor, then each one that it is a view of."""
        value: Value | None = self
        while value:
            yield value
            value = value.parent

    def outcome(self, within: "Call | None" = None) -> Outcome:
        """Is its memory older than the run, or this call? If not, was it filled with old values?"""
        maker = self.memory.maker
        if maker is None or (within and maker.call is not within):
            return "new" if self.memory.is_new and not within else "view"
        while maker.primitive.moves and (moved := maker.moved):
            earlier = moved.memory.maker
            if earlier is None or earlier.call is not maker.call:
                return "copy"
            maker = earlier  # one call can move values that it has just computed
        return "new"


@dataclass(eq=False, slots=True)
class Op:
    """One primitive."""

    number: int
    name: str
    primitive: Primitive
    call: "Call"
    inputs: list[Value]  # every tensor argument, in order
    sequence: int  # autograd's count of its nodes so far
    node: int | None  # in backward, the sequence number of the node that ran it
    targets: Sequence[Value] = ()  # the inputs that it wrote to
    outputs: Sequence[Value] = ()
    error: str = ""
    arguments: Sequence[Any] = ()  # of an op that failed: those that are sizes or dtypes

    @property
    def source(self) -> Value | None:
        return self.inputs[0] if self.inputs else None

    @property
    def moved(self) -> Value | None:
        """For an op that moves values, where they come from."""
        return next((each for each in self.inputs if each not in self.targets), None)

    @property
    def made(self) -> list[Value]:
        """The outputs for which it allocated memory."""
        return [each for each in self.outputs if each.memory.maker is self]

    @property
    def copied(self) -> int:
        """The bytes that it moved, into new memory or old."""
        if not self.primitive.moves or self.error:
            return 0
        if self.primitive.relabels:  # resize_ moves the old storage, if it needs a larger one
            return self.inputs[0].block.nbytes * len(self.made)
        return sum(each.nbytes for each in self.targets or self.made)


@dataclass(eq=False, slots=True)
class Call:
    """One expression, and the primitives that torch ran for it."""

    site: Site  # the innermost Python code, which may be a library's
    user: Site | None  # the innermost that is the user's
    ops: list[Op] = field(default_factory=list)
    is_backward: bool = False  # its ops are autograd's own

    @property
    def is_direct(self) -> bool:
        """Did the user's own code make this call, and not a module or a library for it?"""
        if self.user and self.site.owner == "torch":  # F.pad and its like are written in Python
            return self.site.code.co_name == self.user.called
        return self.site is self.user

    @property
    def name(self) -> str:
        """What was called, as the user spelled it, or else the primitive that did the work."""
        working = [op for op in self.ops if not op.primitive.views] or self.ops
        return (self.is_direct and self.user and self.user.called) or working[-1].name

    @property
    def text(self) -> str:
        """The user's own text, or else the operation."""
        if self.user and isinstance(self.user.node, ast.Subscript) and not self.writes:
            return self.user.brief(self.user.node)  # the part of `x[i] += 1` that only reads
        return (self.user and self.user.text) or f"{self.name}(...)"

    @property
    def inputs(self) -> list[Value]:
        """The tensors that it was given."""
        given = (each for op in self.ops for each in op.inputs)
        return [*dict.fromkeys(v for v in given if not (v.op and v.op.call is self))]

    @property
    def source(self) -> Value | None:
        return next(iter(self.inputs), None)

    @property
    def writes(self) -> list[Op]:
        """The ops that changed memory which was there before the call."""
        ops = () if self.is_backward else self.ops
        return [op for op in ops if any(v.outcome(self) == "view" for v in op.targets)]

    @property
    def result(self) -> Value | None:
        """The tensor that it returned (the first, of several), or the part that it wrote to."""
        return None if self.is_backward else next(iter(self.ops[-1].outputs), None)

    @property
    def error(self) -> str:
        return self.ops[-1].error

    @property
    def outcome(self) -> Outcome:
        """Relative to its own inputs. A write in place is a "view"."""
        if self.error:
            return "error"
        return self.result.outcome(self) if self.result else "new"

    @property
    def copied(self) -> int:
        """The bytes that it copied into new memory, on the way to its result too."""
        moves = [op for op in self.ops if op.primitive.moves]
        return sum(op.copied for op in moves if op.made) if moves else 0
