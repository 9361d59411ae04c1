"""What torch says of each primitive, the operations that its calls are made of.

However a call is spelled, its copy is one of a few primitives: `reshape`, `contiguous` and `matmul`
run `clone`, and `double` and `cfloat` run `_to_copy`.
"""

from functools import cache
from typing import Any, NamedTuple

import torch

# Torch's schemas mark views and writes, but not these, which move values and compute none.
_MOVES = """clone _to_copy copy_ lift_fresh_copy cat stack repeat flip roll rot90 index index_select
    masked_select gather take embedding im2col pixel_shuffle pixel_unshuffle channel_shuffle"""
COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd


class Primitive(NamedTuple):
    name: str
    moves: bool = False  # its result holds values that existed before
    views: bool = False  # it reads and writes no value
    writes: tuple[tuple[int, str], ...] = ()  # the place and name of each argument written to
    relabels: bool = False  # it changes the layout of its argument, as t_ and resize_ do
    is_pointwise: bool = False
    is_composite: bool = False  # it only calls other primitives


@cache
def describe(function: Any) -> Primitive:
    name = function.__name__.partition(".")[0]
    if not isinstance(function, torch._ops.OpOverload):  # such as cond and flex_attention
        return Primitive(name)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    full_name = function._name
    relabels = torch.Tag.inplace_view in function.tags
    arguments = enumerate(() if relabels else function._schema.arguments)
    return Primitive(
        name,
        moves=name in _MOVES.split() or name == "resize_" or torch.Tag.view_copy in function.tags,
        views=function.is_view or relabels or name == "_unsafe_view",
        writes=tuple((at, a.name) for at, a in arguments if a.alias_info and a.alias_info.is_write),
        relabels=relabels,
        is_pointwise=torch.Tag.pointwise in function.tags,
        is_composite=torch._C._dispatch_has_kernel(full_name)
        and has_kernel(full_name, COMPOSITE)
        and not any(
            has_kernel(full_name, key) for key in ("CPU", "CUDA", "CompositeExplicitAutograd")
        ),
    )
