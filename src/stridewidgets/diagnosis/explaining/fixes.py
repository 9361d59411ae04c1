"""Fixes. Each is run on meta tensors of the user's layouts, and dropped unless it works."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from math import prod
from string import ascii_lowercase
from typing import Any

import torch

from ...core.layout import Layout
from . import operations as ops
from .causes import expanded_sizes, is_plain_split
from .results import Fix
from .spelling import literal
from .trace import TOKEN, Call, Value

Fixes = Iterator[Fix]
Shape = tuple[int, ...]

_AUGMENTED = {"add_": "+=", "sub_": "-=", "mul_": "*=", "div_": "/=", "fill_": "=", "copy_": "="}


def checked(
    code: str,
    names: Mapping[Value, str],
    nbytes: int,
    note: str = "",
    test: Callable[[Layout], object] | None = None,
) -> Fixes:
    """The fix, if its code runs and the layout of its result passes the test.

    `code` is built from tokens and literals only, so none of the user's code runs again.
    """
    used = {value.token: value for value in names if value.token in code}
    try:
        scope: dict[str, Any] = {token: value.snapshot.on_meta() for token, value in used.items()}
        scope |= {"torch": torch, "F": torch.nn.functional}
        if test is None:
            exec(code, scope)
        elif not test(Layout.of(eval(code, scope))):
            return
    except Exception:
        return
    yield Fix(TOKEN.sub(lambda token: names[used[token[0]]], code), nbytes, note)


def contiguous(value: Value, name: str, note: str) -> Fixes:
    code, nbytes = f"{value}.contiguous()", value.snapshot.nbytes
    return checked(code, {value: name}, nbytes, note, lambda made: made.is_contiguous)


def clone(value: Value, name: str, note: str) -> Fixes:
    code, nbytes = f"{value}.clone()", value.snapshot.nbytes
    return checked(code, {value: name}, nbytes, note, lambda made: made.is_dense)


def contiguous_format(call: Call, nbytes: int) -> Fixes:
    code = f"{call.code[:-1]}, memory_format=torch.contiguous_format)".replace("(, ", "(")
    note = "if it must be contiguous, as for a kernel that ignores strides"
    return checked(code, call.names, nbytes, note, lambda made: made.is_contiguous)


def reshape_for_view(call: Call, source: Value, shape: Shape) -> Fixes:
    code = call.code.replace(".view", ".reshape", 1).replace("(size=", "(")
    note = "a reduction such as sum() needs no flattening at all" * (len(shape) == 1)
    nbytes = source.snapshot.nbytes
    return checked(code, call.names, nbytes, note, lambda made: made.shape == shape)


def flatten_in_memory_order(value: Value, name: str) -> Fixes:
    """No copy, at the price of index order."""
    # x.view(-1) says the same as x.t().t().view(-1).
    while not value.name and (call := value.call) and call.op in ops.REORDERS:
        value, name = next(iter(call.names.items()))
    order = "" if value.layout.is_contiguous else _permute(value.layout.memory_order)
    note = "only if the order of the values does not matter"
    return checked(f"{value}{order}.view(-1)", {value: name}, 0, note)


def dtype_view(call: Call, source: Value) -> Fixes:
    step, nbytes = ".contiguous()", source.snapshot.nbytes
    name = call.names[source].removesuffix(step if source.name else "")
    if not source.layout.shape:
        step, nbytes = ".unsqueeze(0)", 0
    elif source.layout.is_contiguous:  # a size-1 stride survives contiguous() and a plain clone()
        step = ".clone(memory_format=torch.contiguous_format)"
    return checked(call.code.replace(source.token, f"{source}{step}"), {source: name}, nbytes)


def instead_of_expand(call: Call, source: Value) -> Fixes:
    sizes, shape = expanded_sizes(call), source.layout.shape
    if added := len(sizes) - len(shape):
        code = f"{source}[..., {_listed([None] * added)}].expand({_listed(sizes)})"
        yield from checked(code, call.names, 0, "expand adds new dimensions only at the front")
    pairs = list(zip(sizes, (1,) * added + shape, strict=True))
    sizes = tuple(old if new == -1 else new for new, old in pairs)
    if source.layout.numel:
        code = f"{source}.repeat({_listed(max(new // old, 1) for new, old in pairs)})"
        nbytes = prod(sizes) * source.snapshot.itemsize
        yield from checked(code, call.names, nbytes, "tiles it", lambda made: made.shape == sizes)


def einsum_for_matmul(call: Call, shape: Shape) -> Fixes:
    left, right = call.args[:2]
    batch = ascii_lowercase.translate(dict.fromkeys(b"ijk"))[: len(shape) - 2]
    a, b = (batch[len(shape) - len(side.layout.shape) :] for side in (left, right))
    code = f"torch.einsum('{a}ij,{b}jk->{batch}ik', {left}, {right})"
    nbytes = left.snapshot.nbytes + right.snapshot.nbytes
    note = "an upper bound, since einsum copies each operand once at most"
    return checked(code, call.names, nbytes, note, lambda made: made.shape == shape)


def permute_to(value: Value, name: str, shape: Shape) -> Fixes:
    old = value.layout.shape
    if len(old) == len(shape):
        code = f"{value}{_permute(_order(old, shape))}"
    else:  # they differ in dimensions of size 1
        order = _order(old, [size for size in shape if size != 1] + [1] * old.count(1))
        code = f"{value}{_permute(order)}.view({_listed(shape)})"
    note = "moves the dimensions, so each value keeps its meaning"
    return checked(code, {value: name}, 0, note, lambda made: made.shape == shape)


def regroup(value: Value, name: str, shape: Shape) -> Fixes:
    """For a reshape that seems to have skipped a transpose, as when splitting attention heads."""
    old = value.layout.shape
    whole, parts = sorted((old, shape), key=len)
    if len(parts) != len(whole) + 1 or is_plain_split(whole, parts):
        return
    # Features come last, so try the last dimensions first.
    for second, first in combinations(reversed(range(len(parts))), 2):
        sizes = parts[first], parts[second]
        rest = [size for dim, size in enumerate(parts) if dim not in (first, second)]
        if 1 in sizes or sorted([*rest, prod(sizes)]) != sorted(whole):
            continue
        if len(whole) == 2 and second == first + 1:  # too little to go on
            continue
        dim = len(whole) - 1 - whole[::-1].index(prod(sizes))
        others = [at for at in range(len(parts)) if at not in (first, second)]
        order = [others[at] for at in _order(rest, whole[:dim] + whole[dim + 1 :])]
        order[dim:dim] = first, second  # puts `parts` in the order of `whole`
        if whole is old:
            back = sorted(range(len(order)), key=order.__getitem__)
            code, nbytes = f"{value}.unflatten({dim}, {sizes}){_permute(back)}", 0
            note = f"if you meant to split dim {dim} and then move the parts"
        else:
            code = f"{value}{_permute(order)}.flatten({dim}, {dim + 1})"
            copies = Layout.of(value.snapshot.on_meta().permute(order)).blocked_merge(shape)
            nbytes = value.snapshot.nbytes if copies else 0
            note = f"if you meant to merge dim {first} with dim {second}"
        yield from checked(code, {value: name}, nbytes, note, lambda made: made.shape == shape)
        return


def clone_sources(call: Call, sources: Sequence[Value]) -> Fixes:
    inputs, out, target = call.code.partition("out=")
    for source in sources:
        inputs = inputs.replace(source.token, f"{source}.clone()")
    if sources:
        nbytes = sum(inputs.count(source.token) * source.snapshot.nbytes for source in sources)
        yield from checked(inputs + out + target, call.names, nbytes, "reads first, then writes")


def reach_original(write: Call, target: Value, copy: Call) -> Fixes:
    """Make a write that went to a copy land in the tensor that was copied."""
    source, part = copy.source, copy.result
    if source is None or part is None or source.layout.overlaps:
        return
    names, nbytes = {**write.names, **copy.names}, part.snapshot.nbytes
    guard = "with torch.no_grad(): " * copy.from_leaf
    if target.snapshot == part.snapshot and (code := _write_directly(write, target, copy, source)):
        for fix in checked(guard + code, names, 0, "writes to the original itself"):
            yield fix
            return
    back = f"{source}.copy_({part}.view_as({source}))"
    back = f"{copy.code} = {part}" if copy.op == "__getitem__" else back
    if part.name:
        note = "after the write, to put the copy back"
        yield from checked(guard + back, names | {part: part.name}, nbytes, note)
        return
    code = write.code
    for value in target.lineage():
        if value is not part and value.call:
            names |= value.call.names
            inner = str(value.call.target) if value.call.target else value.call.code + value.suffix
            code = code.replace(value.token, inner)
    for fix in checked(f"{code}; {back}", names | {part: "part"}, 2 * nbytes):
        code = f"{guard}part = {copy.text}; {fix.code}"
        yield Fix(code, fix.nbytes, "changes the copy, then puts it back")


def _write_directly(write: Call, target: Value, copy: Call, source: Value) -> str:
    """The same write to the whole of a copy, said of its source, where that is simple."""
    others = [value for value in write.names if value is not target]
    if copy.op == "__getitem__":
        if write.op in _AUGMENTED and len(write.args) == 2 and not write.kwargs:
            return f"{copy.code} {_AUGMENTED[write.op]} {literal(write.args[1])}"
        return f"{copy.code} = 0" if write.op == "zero_" else ""
    if source.layout.shape == target.layout.shape or (write.op in ops.POINTWISE and not others):
        return write.code.replace(target.token, source.token)
    if write.op in ops.POINTWISE and len(others) == 1:
        code = write.code.replace(others[0].token, f"{others[0]}.view({source}.shape)")
        return code.replace(target.token, source.token)
    return ""


def stay_inside(call: Call, source: Value, wanted: Layout) -> Fixes:
    """For an as_strided that leaves its tensor: the first remedy that works."""
    own = source.layout

    def inside(made: Layout) -> bool:
        return bool(made.span) and made.span[0] in own.span and made.span[-1] in own.span

    def candidates() -> Fixes:
        note = "an offset counts from the start of the storage; this keeps the tensor's own"
        code = f"{source}.as_strided({wanted.shape}, {wanted.strides})"
        yield from checked(code, call.names, 0, note, inside)
        if not wanted.shape:
            return
        for dim, (old, new) in enumerate(zip(own.strides, wanted.strides, strict=False)):
            code = f"{source}.unfold({dim}, {wanted.shape[-1]}, {new // (old or 1)})"
            note = "the same windows, ending where the tensor ends"
            yield from checked(code, call.names, 0, note, lambda m: m.strides == wanted.strides)
        excess = -((own.span.stop - wanted.span.stop) // (wanted.strides[0] or 1))
        shape = (wanted.shape[0] - excess, *wanted.shape[1:])
        code = f"{source}.as_strided({shape}, {wanted.strides}, {wanted.offset})"
        yield from checked(code, call.names, 0, "stops where the tensor ends", inside)

    return islice(candidates(), 1)


def _order(old: Sequence[int], new: Sequence[int]) -> list[int]:
    """The permutation from one shape to another. Dimensions of equal size keep their order."""
    dims = {size: iter([dim for dim, its in enumerate(old) if its == size]) for size in old}
    return [next(dims[size]) for size in new]


def _permute(order: Sequence[int]) -> str:
    moved = [dim for dim, source in enumerate(order) if dim != source]
    if len(moved) == 2:
        return ".t()" if len(order) == 2 else f".transpose({_listed(moved)})"
    return f".permute({_listed(order)})"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
