"""What to tell the user beyond the steps: the cause, and what to do. Yields notes and fixes."""

from collections.abc import Iterator
from string import ascii_lowercase

from ..layout import Layout
from ..reasons import format_bytes, kind_of, why_not_contiguous
from . import operations as ops
from .causes import (
    blocked_merge,
    expanded_sizes,
    inherited_from,
    matmul_copies,
    refused_expand,
    wanted_shape,
)
from .fixes import checked, in_memory_order, listed, make_contiguous, own_slots, regroup
from .hazards import clone_sources
from .results import Fix
from .trace import Call, Value

Advice = Iterator[str | Fix]

_DEMANDING = "only for code that demands it: GPU RNNs, collectives, safetensors, custom kernels"


def origin_of_break(value: Value, dims: tuple[int, int]) -> list[tuple[Value, tuple[int, int]]]:
    """This tensor and each before it in which these dimensions were already in different runs."""
    found = [(value, dims)]
    while (call := value.call) and call.source:
        before = call.source if call.outcome == "view" else inherited_from(call)
        if before is None:
            break
        if call.outcome == "view":
            dims = (
                _parent_dim(before.layout, value.layout, dims[0]),
                _parent_dim(before.layout, value.layout, dims[1]),
            )
        runs = before.layout.runs
        if dims not in [(a.dims[-1], b.dims[0]) for a, b in zip(runs, runs[1:], strict=False)]:
            break
        value = before
        found.append((value, dims))
    return found


def _parent_dim(parent: Layout, child: Layout, dim: int) -> int:
    """The dimension of the parent along which a dimension of its view moves, or -1."""
    stride = child.strides[dim]
    for at in parent.memory_order:
        step, size = parent.strides[at], parent.shape[at]
        if size > 1 and (step == stride or step < stride < step * size):
            return at
    return -1


def about_merge(call: Call, source: Value, dims: tuple[int, int]) -> Advice:
    """For a view that failed or a reshape that copied."""
    shape, name = wanted_shape(call) or (), call.names[source]
    first = origin_of_break(source, dims)[-1][0]
    if first.call:
        cause = f"{first.call.text} put these dimensions in different runs."
    elif call.in_backward:
        cause = "A gradient's layout is set by the operations after forward, so never assume one."
    else:
        cause = f"{first.text} arrived with this break ({_likely_history(first.layout)})."
    yield f"{cause} No strides give this shape in this order, so it takes a copy."
    layout = source.layout
    if layout.repeats > 1:
        yield (
            f"The copy stores each value {layout.repeats:,} times. To stay free, keep the expanded "
            "dimension apart and broadcast, or fold it into the other operand (in attention, "
            "into the query's tokens)."
        )
    if call.outcome == "error":
        code = f"{source}.reshape({', '.join(call.code.partition('(')[2:])[:-1].removeprefix('size=')})"
        code = code.replace(".reshape(", ".reshape_as(") if call.op == "view_as" else code
        nbytes = source.snapshot.nbytes
        yield from checked(code, call.names, nbytes, "", lambda made: made.shape == shape)
    if len(shape) == 1 and not call.library:
        yield from in_memory_order(source, name)


def _likely_history(layout: Layout) -> str:
    if layout.broadcast_dims:
        return "stride 0 comes from expand"
    if layout.is_reordered:
        return "from a transpose, or inherited from one by clone or arithmetic"
    return "overlapping windows" if layout.overlaps else "gaps come from slicing"


def about_refusal(call: Call, source: Value) -> Advice:
    """For the other errors that `why_refused` explains."""
    if refused_expand(call):
        sizes, shape = expanded_sizes(call), source.layout.shape
        old = (1,) * (len(sizes) - len(shape)) + shape
        sizes = tuple(was if size == -1 else size for size, was in zip(sizes, old, strict=False))
        if all(old):
            times = [size // was for size, was in zip(sizes, old, strict=False)]
            nbytes = Layout.row_major(sizes).numel * source.snapshot.itemsize
            code, note = f"{source}.repeat({listed(times)})", "tiles the values"
            yield from checked(code, call.names, nbytes, note, lambda made: made.shape == sizes)
        if sizes[: len(shape)] == shape:
            code = f"{source}[..., {listed([None] * (len(sizes) - len(shape)))}].expand({listed(sizes)})"
            yield from checked(code, call.names, 0, "expand adds new dimensions only at the front")
    elif "written-to tensor refers" in call.error and call.target:
        shared = [value for value in call.target.lineage() if value.layout.broadcast_dims]
        seen = next((value for value in reversed(shared) if value.name), shared[-1])
        yield from own_slots(
            seen, seen.text, "write to this: each of its indices has a slot of its own"
        )
    elif call.target:
        yield from clone_sources(call)
    elif call.op == "view":
        # A size-1 dimension keeps its stride through contiguous() and through a plain clone().
        packed = ".contiguous()"
        if source.layout.is_contiguous:
            packed = ".clone(memory_format=torch.contiguous_format)"
        for step, nbytes in (
            (".unsqueeze(-1)" * (not source.layout.shape), 0),
            (packed, source.snapshot.nbytes),
        ):
            if step:
                yield from checked(
                    call.code.replace(source.token, f"{source}{step}"), call.names, nbytes
                )


def about_reversed_array(array: Value | None) -> Advice:
    if array is None:
        yield "Call .copy() on the reversed array, or convert first and reverse with torch.flip."
    else:
        # A fresh array is row-major whatever its source, so there is nothing to try.
        yield Fix(f"torch.from_numpy({array.text}.copy())", array.snapshot.nbytes)


def about_demand(value: Value) -> Advice:
    """For an error that asks for a contiguous tensor."""
    yield f"{value.text} is {kind_of(value.layout)}; {why_not_contiguous(value.layout)}."
    yield from make_contiguous(value, value.text, "pass this instead")


def about_step(call: Call) -> Advice:
    """For a step that worked, but may surprise."""
    source, result = call.source, call.result
    if source is None or result is None:
        return
    name = call.names[source]
    if blocked := blocked_merge(call):
        yield from about_merge(call, source, blocked)
    if (shape := wanted_shape(call)) and not call.library:
        for fix in regroup(source, name, shape):
            yield (
                f"{call.op} cuts the same sequence of values afresh and moves no dimension, so a "
                "size found in both shapes no longer counts the same things."
            )
            yield fix
    if call.op == "save" and _wastes_storage(source, 1):
        note = f"save this: {name} uses only that much, and contiguous() may return it as it is"
        yield from own_slots(source, name, note)
    if call.op.startswith("as_strided") and not source.layout.is_contiguous:
        if Layout(result.layout.shape, result.layout.strides).is_contiguous:
            yield (
                f"These strides assume a contiguous tensor, but {name} has strides "
                f"{source.layout.strides}, so other values are read. A kernel that ignores "
                "strides goes wrong in the same way."
            )
            code = (
                f"{source}.contiguous().as_strided({result.layout.shape}, {result.layout.strides})"
            )
            yield from checked(code, call.names, source.snapshot.nbytes)
    if any("broadcast" in why for _, why in matmul_copies(call)):
        yield from _as_einsum(call)


def about_result(value: Value, call: Call | None) -> Advice:
    """For the tensor that the user ends up holding."""
    layout, name = value.layout, call.as_operand if call and not value.name else value.text
    if _wastes_storage(value, 4):
        storage = format_bytes(value.snapshot.storage.nbytes)
        note = f"if you keep or save it: as a view it holds on to all {storage}"
        yield from own_slots(value, name, note)
    elif call and call.outcome != "view" and call.op in ops.TAKES_FORMAT and inherited_from(call):
        if not layout.is_contiguous and "memory_format" not in call.kwargs:
            code = f"{call.code[:-1]}, memory_format=torch.contiguous_format)".replace("(, ", "(")
            nbytes = value.snapshot.nbytes if call.outcome == "copy" else 0
            note = "if the result must be contiguous, as for a kernel that ignores strides"
            yield from checked(code, call.names, nbytes, note, lambda made: made.is_contiguous)
    elif call and call.op.startswith("conv") and not layout.is_contiguous:
        yield (
            "A convolution follows a channels-last input or weight, and later layers follow it. "
            "Either format can be faster: choose one at the input, and time both."
        )
        if model := inherited_from(call):
            yield from make_contiguous(
                model, call.names[model], "pass this for a contiguous result"
            )
    elif (
        call
        and call.op == "to"
        and call.outcome == "view"
        and call.source
        and "memory_format" in call.kwargs
        and not layout.is_contiguous
        and not layout.is_channels_last
    ):
        yield from make_contiguous(call.source, call.names[call.source], "checks the real strides")
    elif not layout.is_contiguous:
        yield from make_contiguous(value, name, _DEMANDING)
    if call is None or call.outcome == "new":
        yield from _about_idle_strides(layout)


def _about_idle_strides(layout: Layout) -> Advice:
    usual = Layout.row_major(layout.shape).strides
    if layout.is_contiguous and layout.numel > 1 and layout.strides != usual:
        yield (
            f"A fresh tensor has strides {usual}. These differ only where the size is 1, so every "
            "position is the same, and a warning about mismatched strides can be ignored."
        )


def _wastes_storage(value: Value, factor: int) -> bool:
    used, held = value.snapshot.nbytes, value.snapshot.storage.nbytes
    return used < held and used * factor <= held


def _as_einsum(call: Call) -> Advice:
    left, right = call.args[:2]
    if call.result is None or min(len(left.layout.shape), len(right.layout.shape)) < 2:
        return
    shape = call.result.layout.shape
    batch = ascii_lowercase.translate(dict.fromkeys(b"ijk"))[: len(shape) - 2]
    a, b = (batch[len(shape) - len(side.layout.shape) :] for side in (left, right))
    code = f"torch.einsum('{a}ij,{b}jk->{batch}ik', {left}, {right})"
    nbytes = left.snapshot.nbytes + right.snapshot.nbytes
    note = "that is the most, since einsum never repeats an operand"
    yield from checked(code, call.names, nbytes, note, lambda made: made.shape == shape)
