"""The record of a run: which calls made which tensors in which storage. It holds no tensor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal
from weakref import ref

from ...core.layout import Layout
from ...core.snapshots import Snapshot

Outcome = Literal["view", "copy", "new", "error"]
TOKEN = re.compile(r"\b_t\d+_\b")


@dataclass(eq=False)
class Memory:
    """One storage, followed through the run."""

    owner: ref[Any]
    maker: "Call | None"  # None if no recorded call allocated it
    name: str = ""  # of the first variable seen to use it
    at_top_level: bool = False  # that variable belongs to a cell or a script, not to a function
    last_read: int = -1  # the number of the last call that took values out of it


@dataclass(eq=False)
class Value:
    """One tensor. Code is kept with `token` in its place, to be shown or run on a stand-in."""

    token: str
    snapshot: Snapshot
    memory: Memory
    call: "Call | None" = None
    name: str = ""
    suffix: str = ""  # as in "[1]", if its call returned several tensors
    is_array: bool = False

    def __str__(self) -> str:
        return self.token

    @property
    def layout(self) -> Layout:
        return self.snapshot.layout

    @property
    def text(self) -> str:
        return self.name or (self.call.as_operand + self.suffix if self.call else "tensor")

    def lineage(self) -> Iterator["Value"]:
        """This tensor, then each one that it is a view of."""
        value: Value | None = self
        while value and value.memory is self.memory:
            yield value
            value = value.call.source if value.call else None


@dataclass(eq=False)
class Call:
    """One torch call. Its tensor arguments are replaced by Values."""

    number: int
    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    names: dict[Value, str]  # each tensor argument, as the calling code knows it
    code: str  # with tokens
    function: str  # the user's function that was running
    line: int
    library: str  # what that function called, if it did not make this call itself
    outcome: Outcome = "new"
    result: Value | None = None
    target: Value | None = None  # the tensor written to
    written: Snapshot | None = None  # the part of it written, unless index tensors chose that
    error: str = ""
    in_backward: bool = False
    from_leaf: bool = False  # autograd would refuse a write to the source

    @property
    def source(self) -> Value | None:
        return next(iter(self.names), None)

    @property
    def text(self) -> str:
        return self.spell(self.code)

    @property
    def own_text(self) -> str:
        """The last link of a chain of methods alone, as in ".view(-1)"."""
        source = self.source
        if source and not source.name and self.code.startswith((f"{source}.", f"{source}[")):
            return self.spell(self.code.removeprefix(source.token))
        return self.text

    @property
    def as_operand(self) -> str:
        text = self.text
        if len(text) > 120:  # or a long unnamed chain would grow without bound
            return f"torch.{self.op}(…)" if self.code.startswith("torch.") else "(…)"
        if re.match(r"[^(\[]* ", self.code):  # an operator; `a += b` has the value of `a + b`
            return self.spell("(" + re.sub(r"([-+*/&|@])= ", r"\1 ", self.code) + ")")
        return text

    def spell(self, code: str) -> str:
        """Code with this call's tokens turned into the user's names."""
        names = {value.token: name for value, name in self.names.items()}
        return TOKEN.sub(lambda token: names.get(token[0], token[0]), code)


@dataclass
class Trace:
    """A whole run."""

    calls: list[Call] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)  # the tensors returned
    printed: set[Memory] = field(default_factory=set)
    error: Exception | None = None
    failed: Call | None = None  # the call that raised `error`, if a recorded one did
    suspect: Value | None = None  # the last tensor that answered False to is_contiguous()
    outside: list[Value] = field(default_factory=list)  # the tensors and arrays that the code names
    words: set[str] = field(default_factory=set)  # the names and attributes in the code
    ends_with_name: bool = False  # a cell that ends by naming its result

    @property
    def result(self) -> Value | None:
        """The first tensor returned, or else what the last call made or wrote to."""
        if self.error:
            return None
        return self.results[0] if self.results else self.calls[-1].result if self.calls else None
