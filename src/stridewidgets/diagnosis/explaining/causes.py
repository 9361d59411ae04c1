"""One sentence for each call: why it gave a view, copied or failed."""

from collections.abc import Iterator
from math import prod

import torch

from ...core.layout import Layout
from ...core.wording import counted, format_bytes, why_no_merge, why_not_contiguous
from . import operations as ops
from .trace import Call, Value

NEGATIVE_STRIDE = "At least one stride in the given numpy array is negative"


def reason_for(call: Call) -> str:
    if call.outcome == "error":
        return why_refused(call) or call.error
    source, result = call.source, call.result
    if result is None:
        return "computes the gradients" if call.op == "backward" else "returns no strided tensor"
    if call.target:
        memory = call.target.memory
        if memory.maker and memory.maker.outcome == "copy":
            return "changes the copy in place"
        return f"changes the storage of {memory.name} in place" if memory.name else "in place"
    if call.op in ops.WHOLE_STORAGE:
        return f"copies the whole storage, {format_bytes(bytes_copied(call))}"
    if source is None:
        return f"allocates {format_bytes(result.snapshot.storage.nbytes)}"
    if call.outcome == "view":
        return _why_view(call, source, result)
    size = format_bytes(result.snapshot.nbytes)
    if call.outcome == "copy":
        return f"copies {size}{_why_copy(call, source, result)}"
    verb = "allocates" if call.op.endswith("_like") else "computes"
    if copied := list(matmul_copies(call)):
        return f"computes {size}, but first " + " and ".join(why for _, why in copied)
    return f"{verb} {size}{_why_this_order(call, result)}"


def bytes_copied(call: Call) -> int:
    if call.outcome == "copy" and call.result:
        whole = call.op in ops.WHOLE_STORAGE
        return call.result.snapshot.storage.nbytes if whole else call.result.snapshot.nbytes
    return sum(nbytes for nbytes, _ in matmul_copies(call))


def wanted_shape(call: Call) -> tuple[int, ...] | None:
    """The shape that a view or reshape asked for, if it holds the right number of elements."""
    if call.op not in ops.RESHAPES or not call.source:
        return None
    if call.result:
        same_dtype = call.result.snapshot.dtype == call.source.snapshot.dtype
        return call.result.layout.shape if same_dtype else None
    sizes = [*call.args[1:], *call.kwargs.values()]
    if len(sizes) == 1 and isinstance(sizes[0], Value) and call.op.endswith("_as"):
        sizes = list(sizes[0].layout.shape)
    try:
        return tuple(torch.empty(call.source.layout.shape, device="meta").view(*sizes).shape)
    except (RuntimeError, TypeError):
        return None


def blocked_merge(call: Call) -> tuple[int, int] | None:
    """The two dimensions that made this view fail or this reshape copy."""
    if call.outcome == "error" and "view size is not compatible" not in call.error:
        return None
    shape = wanted_shape(call)
    return call.source.layout.blocked_merge(shape) if call.source and shape is not None else None


def why_refused(call: Call) -> str | None:
    """The cause of an error that comes from a layout. Any other error gets None."""
    source, message = call.source, call.error
    if source is None:
        return None
    layout, written = source.layout, (call.written or source.snapshot).layout
    if blocked := blocked_merge(call):
        return why_no_merge(layout, *blocked)
    if refused := refused_expand(call):
        dim, size = refused
        return (
            f"dim {dim} has size {layout.shape[dim]} and cannot become {size}: "
            "stride 0 repeats one slot, so only a dimension of size 1 expands"
        )
    if "different element sizes" in message:
        return _why_no_dtype_view(call, source)
    if "more than one element of the written-to" in message and written.broadcast_dims:
        slots = counted(written.slots_read or 1, "slot")
        return (
            f"dim {written.broadcast_dims[0]} of the target has stride 0, as expand gives, so "
            f"{written.numel:,} values would have to fit in {slots}"
        )
    if "input tensor and the written-to tensor" in message:
        return "source and target overlap, so a slot could be overwritten before it is read"
    if NEGATIVE_STRIDE in message:
        return why_no_tensor(source)
    return None


def why_no_tensor(array: Value | None) -> str:
    """Why torch refuses a reversed NumPy array."""
    found = "the array has a negative stride"
    for dim, stride in enumerate(array.layout.strides if array else ()):
        if array and stride < 0:
            found = f"dim {dim} of {array.text} has stride {stride}"
    return f"{found}. NumPy reverses by stepping backwards, which torch cannot do"


def refused_expand(call: Call) -> tuple[int, int] | None:
    """The dimension that could not be expanded, and the size asked of it."""
    if "expanded size of the tensor" not in call.error or not call.source:
        return None
    sizes, shape = expanded_sizes(call), call.source.layout.shape
    for dim, (old, new) in enumerate(zip(shape, sizes[-len(shape) :], strict=False)):
        if old != 1 and new not in (old, -1):
            return dim, new
    return None


def expanded_sizes(call: Call) -> tuple[int, ...]:
    if call.op not in ("expand", "expand_as", "broadcast_to"):
        return ()
    sizes = [*call.args[1:], *call.kwargs.values()]
    if isinstance(sizes[0], Value):
        return sizes[0].layout.shape
    return tuple(sizes[0] if isinstance(sizes[0], list | tuple) else sizes)


def matmul_copies(call: Call) -> Iterator[tuple[int, str]]:
    """matmul broadcasts the batch dimensions of each operand, then reshapes them into one."""
    if call.op not in ops.MATMULS or not call.result or len(call.args) < 2:
        return
    operands = [arg for arg in call.args[:2] if isinstance(arg, Value)]
    matrix_dims = sum(len(operand.layout.shape) > 1 for operand in operands)
    batch = call.result.layout.shape[: len(call.result.layout.shape) - matrix_dims]
    for operand in operands if len(batch) > 1 else ():
        shape = operand.layout.shape
        if len(shape) < 3:
            continue
        spread = Layout.of(operand.snapshot.on_meta().expand(*batch, *shape[-2:]))
        if blocked := spread.blocked_merge((prod(batch), *shape[-2:])):
            nbytes = spread.numel * operand.snapshot.itemsize
            times = spread.numel // operand.layout.numel
            why = f"{times:,} times over to broadcast it"
            if times == 1:
                why = f"because batch dims {blocked[0]} and {blocked[1]} cannot merge"
            yield nbytes, f"copies {call.names[operand]} {why} ({format_bytes(nbytes)})"


def _why_view(call: Call, source: Value, result: Value) -> str:
    old, new, op = source.layout, result.layout, call.op.removesuffix("_")
    if source.snapshot.dtype != result.snapshot.dtype:
        return f"reads the same bytes as {result.snapshot.dtype}"
    if op in ("numpy", "__array__", "as_tensor", "asarray"):
        return "the array and the tensor share one block of memory"
    if old == new:
        if op == "contiguous":
            return "already in that format, so it returns the same tensor"
        if call.kwargs.get("memory_format") == torch.contiguous_format and not new.is_contiguous:
            return "returns the same tensor: for this format, to() copies only from channels-last"
        return "leaves the layout as it is"
    if op in ops.REORDERS or op in ("H", "mH"):
        return "reorders sizes and strides; no value moves"
    if op.startswith("as_strided"):
        return "lays new strides over the storage, ignoring the old ones"
    if op == "unfold":
        return "windows that share slots" if new.overlaps else "windows over the same slots"
    if new.repeats > old.repeats and new.numel > old.numel:
        return f"stride 0 repeats the same slots along {_dims(new.broadcast_dims)}"
    if new.numel < old.numel:
        return _why_slice(call, old, new)
    if [n for n in old.shape if n != 1] == [n for n in new.shape if n != 1]:
        return "only dimensions of size 1 change, and they never move"
    if op in ops.RESHAPES:
        if is_plain_split(old.shape, new.shape):
            return "only splits dimensions, which always gives a view"
        return "merges only inside a run, so new strides are enough"
    return "new strides over the same storage"


def _why_slice(call: Call, old: Layout, new: Layout) -> str:
    strides = "the strides stay"
    if call.op.startswith("diag"):
        strides = "a step along the diagonal adds two strides"
    elif any(n > 1 and s not in old.strides for n, s in zip(new.shape, new.strides, strict=True)):
        strides = "a step multiplies the stride"
    moved = ", and the offset moves" * (new.offset != old.offset)
    return f"picks {new.numel:,} of {counted(old.numel, 'element')}; {strides}{moved}"


def _why_copy(call: Call, source: Value, result: Value) -> str:
    old, op = source.layout, call.op
    if blocked := blocked_merge(call):
        return f" because {why_no_merge(old, *blocked)}"
    if op in ("contiguous", "ravel") and result.layout.is_contiguous and not old.is_contiguous:
        return f" into index order: {why_not_contiguous(old)}"
    if op == "__getitem__":
        return ": strides cannot follow a list, a mask or a tensor of indices"
    if op.startswith("flip"):
        return ": a reversed view would need a negative stride, which torch does not have"
    if source.snapshot.dtype != result.snapshot.dtype:
        return f" to convert to {result.snapshot.dtype}{_why_this_order(call, result)}"
    if op == "clone" and not old.is_contiguous and "memory_format" not in call.kwargs:
        if old.is_dense:
            return " and keeps the strides, as clone does for any dense tensor"
        return " and packs them densely, keeping the order of the dimensions"
    return _why_this_order(call, result) or " into new storage"


def _why_this_order(call: Call, result: Value) -> str:
    """Fresh storage that is not in index order took its order from somewhere."""
    layout = result.layout
    if layout.is_contiguous:
        return ""
    if call.kwargs.get("memory_format") not in (None, torch.preserve_format):
        return " into channels-last order, which is dense but not contiguous"
    if model := inherited_from(call):
        order = "the channels-last order" if layout.is_channels_last else "the dimension order"
        return f" and keeps {order} of {call.names[model]}, so it is not contiguous"
    return " in an order of its own, not contiguous"


def inherited_from(call: Call) -> Value | None:
    """The input whose order of dimensions this call's fresh result copied."""
    if call.result:
        layout = call.result.layout
        for value in call.names:
            if len(value.layout.shape) == len(layout.shape) and value.layout.is_reordered:
                moving = [dim for dim in layout.memory_order if layout.shape[dim] > 1]
                if moving == [dim for dim in value.layout.memory_order if dim in moving]:
                    return value
    return None


def _why_no_dtype_view(call: Call, source: Value) -> str | None:
    layout = source.layout
    dtypes = [arg for arg in (*call.args, *call.kwargs.values()) if isinstance(arg, torch.dtype)]
    if not dtypes:
        return None
    if not layout.shape:
        return "another element size resizes the last dimension, and this tensor has none"
    last, ratio = len(layout.shape) - 1, dtypes[0].itemsize // source.snapshot.itemsize
    if layout.strides[last] != 1:
        why = f"another element size needs stride 1 on dim {last}, not {layout.strides[last]}"
        ignored = "; contiguous() ignores the stride of a size-1 dimension"
        return why + ignored if layout.is_contiguous else why
    numbers = {
        f"the size of dim {last}": layout.shape[last],
        "the offset": layout.offset,
        **{f"the stride of dim {dim}": layout.strides[dim] for dim in range(last)},
    }
    for what, number in numbers.items():
        if ratio and number % ratio:
            return (
                f"{ratio} elements make one, so {what} must be a multiple of {ratio}, not {number}"
            )
    return None


def is_plain_split(whole: tuple[int, ...], parts: tuple[int, ...]) -> bool:
    """Is every boundary between dimensions of one shape also a boundary of the other?"""
    old, new = ({prod(shape[:dim]) for dim in range(len(shape) + 1)} for shape in (whole, parts))
    return old <= new


def _dims(dims: tuple[int, ...]) -> str:
    return " and ".join(f"dim {dim}" for dim in dims)
