"""Fixes. Each is run on meta tensors of the user's layouts, and dropped unless it works."""

from collections.abc import Callable, Iterator, Mapping
from itertools import permutations
from math import prod
from typing import Any

import torch

from ..layout import Layout
from .causes import stand_in
from .results import Fix
from .trace import TOKEN, Value

Test = Callable[[Layout], object]
Names = Mapping[Value, str]


def checked(
    code: str, names: Names, nbytes: int, note: str = "", test: Test | None = None
) -> Iterator[Fix]:
    """The fix, if its code runs and the layout of its result passes the test.

    `code` is built from tokens and literals only, so no code of the user's runs again.
    """
    used = {value.token: value for value in names if value.token in code}
    try:
        scope: dict[str, Any] = {token: stand_in(value) for token, value in used.items()}
        scope |= {"torch": torch, "F": torch.nn.functional}
        if test is None:
            exec(code, scope)
        elif not test(Layout.of(eval(code, scope))):
            return
    except Exception:
        return
    yield Fix(TOKEN.sub(lambda token: names[used[token[0]]], code), nbytes, note)


def listed(numbers: Any) -> str:
    return ", ".join(map(str, numbers))


def make_contiguous(value: Value, name: str, note: str) -> Iterator[Fix]:
    code, nbytes = f"{value}.contiguous()", value.snapshot.nbytes
    return checked(code, {value: name}, nbytes, note, lambda layout: layout.is_contiguous)


def own_slots(value: Value, name: str, note: str) -> Iterator[Fix]:
    code, nbytes = f"{value}.clone()", value.snapshot.nbytes
    return checked(code, {value: name}, nbytes, note, lambda layout: layout.is_dense)


def in_memory_order(value: Value, name: str) -> Iterator[Fix]:
    """Flatten without a copy, by giving up index order."""
    layout = value.layout
    order = ".t()" if len(layout.shape) == 2 else f".permute({listed(layout.memory_order)})"
    note = "only if the order of the values does not matter"
    return checked(f"{value}{order}.view(-1)", {value: name}, 0, note)


def permute_to(value: Value, name: str, shape: tuple[int, ...]) -> Iterator[Fix]:
    """The permutation that gives this shape. Among equal sizes, dimensions keep their order."""
    old = value.layout.shape
    free, order = [dim for dim, size in enumerate(old) if size != 1], []
    for size in shape:
        if size != 1:
            order.append(next(dim for dim in free if old[dim] == size))
            free.remove(order[-1])
    ones = iter(dim for dim, size in enumerate(old) if size == 1)
    if len(old) == len(shape):
        moved = iter(order)
        code = f"{value}.permute({listed(next(ones if n == 1 else moved) for n in shape)})"
    else:
        code = f"{value}.permute({listed([*order, *ones])}).view({listed(shape)})"
    note = "moves the dimensions, so each value keeps its meaning"
    return checked(code, {value: name}, 0, note, lambda layout: layout.shape == shape)


def regroup(value: Value, name: str, shape: tuple[int, ...]) -> Iterator[Fix]:
    """For a reshape that has skipped a transpose, as when splitting or merging attention heads."""
    old, names = value.layout.shape, {value: name}
    if len(shape) == len(old) + 1 and (found := _split_and_move(old, shape)):
        dim, sizes, to = found
        code = f"{value}.unflatten({dim}, {sizes}).movedim({dim}, {to})"
        note = f"if you meant to split dim {dim} and move one part"
        yield from checked(code, names, 0, note, lambda layout: layout.shape == shape)
    elif len(shape) == len(old) - 1 and (found := _split_and_move(shape, old)):
        dim, _, to = found
        code = f"{value}.movedim({to}, {dim}).flatten({dim}, {dim + 1})"
        moved = Layout.of(stand_in(value).movedim(to, dim))
        nbytes = value.snapshot.nbytes if moved.blocked_merge(shape) else 0
        note = f"if you meant to merge dim {to} with dim {dim + 1}"
        yield from checked(code, names, nbytes, note, lambda layout: layout.shape == shape)


def _split_and_move(
    whole: tuple[int, ...], parts: tuple[int, ...]
) -> tuple[int, tuple[int, int], int] | None:
    """Find `parts` in `whole` as one dimension split in two, the first part moved forwards."""
    cuts = [{prod(shape[:dim]) for dim in range(len(shape) + 1)} for shape in (whole, parts)]
    if cuts[0] <= cuts[1]:  # a plain split
        return None
    for to, dim in permutations(range(len(whole)), 2):
        sizes = (parts[to], parts[dim + 1])
        rest = (*parts[:to], *parts[to + 1 : dim + 1], prod(sizes), *parts[dim + 2 :])
        if to < dim and 1 not in sizes and rest == whole:
            return dim, sizes, to
    return None
