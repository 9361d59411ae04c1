"""The states of `explore`: typed arguments become torch calls on a private stand-in."""

import ast
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..core.layout import Layout
from ..core.snapshots import Snapshot
from ..core.stand_ins import stand_ins
from ..core.wording import counted, format_bytes, why_no_view
from ..pictures.subject import Subject

MOST_VALUES = 4096  # a larger storage is explored on the meta device, with no values


@dataclass(frozen=True)
class State:
    """A stand-in for the tensor so far, and the step that made it."""

    tensor: torch.Tensor
    device: str  # of the user's tensor, whatever the stand-in's is
    code: str = ""  # what follows the tensor's name, such as ".view(-1)"
    copied: bool = False
    remark: str = ""

    @classmethod
    def start(cls, tensor: torch.Tensor) -> "State":
        snapshot = Snapshot.of(tensor)
        snapshot.require_in_storage()
        if not isinstance(tensor, torch.Tensor) or tensor.is_quantized:
            raise TypeError(
                "explore applies plain torch operations: pass torch.from_numpy(array.copy()) for "
                "a NumPy array, or tensor.int_repr() for a quantized tensor"
            )
        small = snapshot.slots <= MOST_VALUES
        stand_in = stand_ins([tensor.detach()])[0] if small else snapshot.on_meta()
        return cls(stand_in, snapshot.storage.device)

    def subject(self, name: str, copy_of: int | None = None) -> Subject:
        subject = Subject.of(name, self.tensor, copy_of=copy_of)
        storage = replace(subject.snapshot.storage, device=self.device)
        return replace(subject, snapshot=replace(subject.snapshot, storage=storage))

    def suggestions(self) -> dict[str, str]:
        """Each operation, with arguments worth trying on this tensor."""
        shape, dims = self.tensor.shape, range(self.tensor.dim())
        return {
            "transpose": "0, -1",
            "permute": _listed([*dims[-1:], *dims[:-1]]),
            "slice": "..., ::2" if shape else "None",
            "expand": _listed([2, *shape]),
            "view": "-1",
            "reshape": "-1",
        }

    def apply(self, operation: str, arguments: list[str]) -> "State":
        """The next state. An impossible choice raises ValueError with the reason."""
        tensor = self.tensor
        values: list[Any]
        if operation == "slice":
            index, code = _index(arguments[0])
            method, values = "__getitem__", [index]
        elif operation == "as_strided":
            layout = self._checked_layout(*map(_numbers, arguments))
            method, values = operation, [layout.shape, layout.strides, layout.offset]
            code = f".as_strided({_listed(values)})"
        elif operation == "contiguous":
            method, values, code = operation, [], ".contiguous()"
        elif operation in self.suggestions():
            method, values = operation, list(_numbers(arguments[0])) or [()]
            code = f".{operation}({_listed(values)})"
            if operation == "transpose" and len(values) != 2:
                raise ValueError("transpose swaps two dimensions: give two numbers, such as 0, 1")
        else:
            raise ValueError(f"explore has no operation {operation!r}")
        try:
            blocked = self._why_no_view(values) if method in ("view", "reshape") else None
            if blocked and method == "view":
                raise ValueError(f"No view has that shape: {blocked}. reshape would copy.")
            copied = bool(blocked) or (method == "contiguous" and not tensor.is_contiguous())
            if copied and tensor.numel() > MOST_VALUES:
                tensor = Snapshot.of(tensor).on_meta()
            result = getattr(tensor, method)(*values)
        except (RuntimeError, IndexError, TypeError, OverflowError) as error:
            raise ValueError(f"torch refuses: {str(error).splitlines()[0]}") from None
        if copied:
            because = f", because {blocked}" if blocked else ""
            remark = (
                f"A copy of {format_bytes(Snapshot.of(result).nbytes)} in new storage{because}."
            )
        elif method == "contiguous":
            remark = "Already contiguous, so torch returns the same tensor."
        else:
            remark = "A view: the same storage, and nothing moved."
        return State(result, self.device, code, copied, remark)

    def _why_no_view(self, sizes: list[Any]) -> str | None:
        shape = torch.empty(self.tensor.shape, dtype=torch.uint8, device="meta").view(*sizes).shape
        return why_no_view(Layout.of(self.tensor), shape)

    def _checked_layout(
        self, shape: tuple[int, ...], strides: tuple[int, ...], offset: tuple[int, ...]
    ) -> Layout:
        if len(offset) != 1 or any(number < 0 for number in (*strides, *offset)):
            raise ValueError("Torch needs one offset, and allows no negative stride or offset.")
        # The meta device checks no bounds.
        layout, slots = Layout(shape, strides, offset[0]), Snapshot.of(self.tensor).slots
        if layout.numel and layout.span.stop > slots:
            raise ValueError(
                f"The last index would read position {layout.span.stop - 1}, "
                f"but the storage has only {counted(slots, 'slot')}."
            )
        return layout


def _listed(values: Any) -> str:
    return ", ".join(map(str, values))


def _numbers(typed: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, typed.strip().strip("()[]").replace(",", " ").split()))
    except ValueError:
        raise ValueError(f"Type whole numbers with commas, such as 2, 3; got {typed!r}.") from None


def _index(typed: str) -> tuple[tuple[Any, ...], str]:
    """A basic index and its code. Nothing typed is ever evaluated."""

    def read(node: ast.expr | None) -> Any:
        if isinstance(node, ast.Slice):
            return slice(read(node.lower), read(node.upper), read(node.step))
        value = node and ast.literal_eval(node)
        if type(value) is not int and value not in (None, ...):
            raise ValueError
        return value

    try:
        match ast.parse(
            f"_[{typed.strip().removeprefix('[').removesuffix(']')}]", mode="eval"
        ).body:
            case ast.Subscript(ast.Name(), index) as whole:
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                return tuple(map(read, parts)), ast.unparse(whole)[1:]
    except (SyntaxError, ValueError, TypeError):
        pass
    raise ValueError(f"Type numbers, slices, ... or None, such as 1:, ::2; got {typed!r}.")
