"""What to say beyond the steps: where the trouble began, and what to do about it."""

from collections.abc import Iterator
from itertools import pairwise

import torch

from ...core.layout import Layout
from ...core.wording import format_bytes, kind_of, why_not_contiguous
from . import fixes
from . import operations as ops
from .causes import blocked_merge, inherited_from, matmul_copies, refused_expand, wanted_shape
from .hazards import overlapping_sources, own_slots, sharing_slots
from .results import Fix
from .trace import Call, Value

Advice = Iterator[str | Fix]  # notes and fixes

_WORTH_FREEING = 256  # bytes


def history_of_break(value: Value, dims: tuple[int, int]) -> dict[Value, tuple[int, int]]:
    """This tensor, then each earlier one in which these dimensions were in different runs."""
    found = {value: dims}
    while call := value.call:
        before = call.source if call.outcome == "view" else inherited_from(call)
        if before is None:
            break
        if call.outcome == "view":
            outer, inner = (_dim_with(before.layout, value.layout.strides[dim]) for dim in dims)
            dims = outer, inner
        if dims not in [(a.dims[-1], b.dims[0]) for a, b in pairwise(before.layout.runs)]:
            break
        value = before
        found[value] = dims
    return found


def _dim_with(layout: Layout, stride: int) -> int:
    """The dimension along which a view's dimension of this stride moves, or -1."""
    for dim in layout.memory_order:
        step, size = layout.strides[dim], layout.shape[dim]
        if size > 1 and (step == stride or step < stride < step * size):
            return dim
    return -1


def about_refusal(call: Call, source: Value) -> Advice:
    """For an error that `why_refused` explains."""
    if dims := blocked_merge(call):
        yield from _about_merge(call, source, dims)
    elif refused_expand(call):
        yield from fixes.instead_of_expand(call, source)
    elif call.target is None:
        yield from fixes.dtype_view(call, source)
    elif "tensor refers" in call.error and (shared := sharing_slots(call.target)):
        yield from own_slots(shared)
    else:
        yield from fixes.clone_sources(call, overlapping_sources(call))


def about_reversed(array: Value | None) -> Advice:
    if array is None:
        yield "Call .copy() on the reversed array, or convert first and reverse with torch.flip."
    else:  # a copy is row-major whatever its source, so there is nothing to try
        note = "or convert first, and reverse with torch.flip"
        yield Fix(f"torch.from_numpy({array.text}.copy())", array.snapshot.nbytes, note)


def about_demand(value: Value) -> Advice:
    """For an error that asks for a contiguous tensor."""
    yield f"{value.text} is {kind_of(value.layout)}; {why_not_contiguous(value.layout)}."
    yield from fixes.contiguous(value, value.text, "pass this instead")


def about_step(call: Call) -> Advice:
    """For a step that worked, but may surprise."""
    source, result = call.source, call.result
    if source is None or result is None:
        return
    name, made = call.names[source], result.layout
    if dims := blocked_merge(call):
        yield from _about_merge(call, source, dims)
    if not call.library and wanted_shape(call):
        for fix in fixes.regroup(source, name, made.shape):
            yield (
                f"{call.op} moves no dimension. It cuts the same sequence of values afresh, so a "
                "size found in both shapes no longer counts the same things."
            )
            yield fix
    if call.op in ops.WHOLE_STORAGE and source.snapshot.nbytes < source.snapshot.storage.nbytes:
        note = "pass this; contiguous() does not help a slice that is contiguous already"
        yield from fixes.clone(source, name, note)
    if call.op == "as_strided" and _assumes_contiguous(source.layout, made):
        yield (
            f"These strides assume a contiguous tensor, but {name} has {source.layout.strides}, "
            "so other values are read. A kernel that ignores strides goes wrong in the same way."
        )
        code = f"{source}.contiguous().as_strided({made.shape}, {made.strides})"
        yield from fixes.checked(code, call.names, source.snapshot.nbytes)
    if any("broadcast" in why for _, why in matmul_copies(call)):
        yield from fixes.einsum_for_matmul(call, made.shape)


def about_result(value: Value, call: Call | None) -> Advice:
    """For the tensor that the user ends up holding."""
    layout, name = value.layout, value.text
    if value.is_array:
        return
    used, held = value.snapshot.nbytes, value.snapshot.storage.nbytes
    if held - used >= max(used, _WORTH_FREEING):
        note = f"if you keep or save it, since a view holds on to all {format_bytes(held)}"
        yield from fixes.clone(value, name, note)
    if not layout.is_contiguous:
        yield from _about_order(value, call)
    elif (call is None or call.outcome == "new") and layout.numel > 1:
        usual = Layout.row_major(layout.shape).strides
        if layout.strides != usual:
            yield (
                f"A fresh tensor has strides {usual}. These differ only where the size is 1, so "
                "every position is the same, and a warning that strides differ can be ignored."
            )


def _about_order(value: Value, call: Call | None) -> Advice:
    layout = value.layout
    if call and call.source and call.kwargs.get("memory_format") == torch.contiguous_format:
        yield from fixes.contiguous(call.source, call.names[call.source], "tests the real strides")
    elif call and call.outcome != "view" and call.op in ops.TAKES_FORMAT and inherited_from(call):
        yield from fixes.contiguous_format(call, value.snapshot.nbytes * (call.outcome == "copy"))
    elif call and call.op.startswith("conv") and (model := inherited_from(call)):
        yield (
            "A convolution follows a channels-last input or weight, and later layers follow it. "
            "Either format can be faster: choose one at the input, and time both."
        )
        yield from fixes.contiguous(model, call.names[model], "pass this for a contiguous result")
    elif not call or call.op not in ops.RESHAPES | {"unfold", "as_strided"}:
        why = f"It is not contiguous, since {why_not_contiguous(layout)}. " if call else ""
        yield (
            f"{why}Most operations take it as it is. GPU RNNs, collectives, safetensors and custom "
            "kernels need .contiguous()."
        )


def _about_merge(call: Call, source: Value, dims: tuple[int, int]) -> Advice:
    """For a view that failed or a reshape that copied."""
    *_, first = history_of_break(source, dims)
    if first.call:
        text = first.call.text if len(first.call.text) <= 32 else first.call.own_text
        text = text if len(text) <= 120 else first.call.as_operand
        cause = f"{text} put these dimensions in different runs."
    elif call.in_backward:
        cause = "The operations after forward decide a gradient's layout, so never assume one."
    else:
        kind = kind_of(first.layout).removeprefix("not contiguous: ")
        cause = f"{first.text} already had this break ({kind})."
        if first.layout.is_dense:
            cause += " Clone and arithmetic pass such an order on from their inputs."
    yield f"{cause} To keep the values in this order, the copy cannot be avoided."
    if source.layout.repeats > 1:
        attention = " A matmul may still copy it: in attention, fold it into the query's tokens."
        yield (
            f"The copy stores each value {source.layout.repeats:,} times. To do without it, keep "
            "the expanded dimension apart and "
            f"broadcast.{attention * (len(source.layout.shape) > 3)}"
        )
    shape = wanted_shape(call) or ()
    if call.outcome == "error":
        yield from fixes.reshape_for_view(call, source, shape)
    if len(shape) == 1 and not call.library:
        yield from fixes.flatten_in_memory_order(source, call.names[source])


def _assumes_contiguous(source: Layout, made: Layout) -> bool:
    return made.is_contiguous and not source.is_contiguous and made.numel == source.numel
