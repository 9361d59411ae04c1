"""What to try about each kind of copy."""

from ...core.layout import Layout
from .moves import MOVERS, Move

_PRODUCTS = {"matmul", "einsum", "bmm", "baddbmm", "tensordot"}
_OWN_LAYER = "torch's layer does this inside: give it contiguous input, or write the layer out"
_BY_KIND = {
    "cast": "make the tensor in that dtype, or cast it once and keep the result",
    "transfer": "make the tensor on that device, or move it once and keep the result",
    "clone": "drop the clone if neither tensor is written to afterwards",
}


def remedy(kind: str, move: Move, before: Layout, *, is_weight: bool, in_torch: bool) -> str:
    """`in_torch` says that a line of one of torch's own layers made the copy."""
    if move.node:
        return _for_backward(kind, move.path[0], before, in_torch)
    if kind == "layout" and move.path[0] == "clone":  # it may be there to protect the original
        return _BY_KIND["clone"]
    if kind == "layout":
        return _for_layout(move.path[0], before, is_weight, in_torch)
    if kind == "move" and move.path[-1] == "cat":
        return "if this grows a tensor step by step, allocate it once and write into slices"
    if kind == "move" and move.path[-1] in MOVERS:
        return "nothing, unless a slice or a permute would give the same values"
    return _BY_KIND.get(kind, "compute the values in their final place, with out=, or use a view")


def _for_backward(kind: str, node: str, before: Layout, in_torch: bool) -> str:
    if kind != "layout" or "CopySlices" in node:  # the gradient of a write to a slice
        return "nothing, while the forward step stays: this is part of its gradient"
    if before.broadcast_dims:
        return "nothing on this line: a later sum or mean sends back a repeated gradient"
    if node == "AccumulateGrad":
        return "store the parameter with the strides that its gradient arrives in"
    if in_torch:
        return _OWN_LAYER
    return "look for a transpose or permute after this step: backward undoes it on the gradient"


def _for_layout(called: str, before: Layout, is_weight: bool, in_torch: bool) -> str:
    if "conv" in called:
        return "keep the input and the weights in one memory format, from end to end"
    if in_torch:
        return _OWN_LAYER
    if before.broadcast_dims and called in _PRODUCTS:
        return "fold the repeated dimension into the other operand's rows, so that nothing repeats"
    if before.broadcast_dims:
        return "leave the repeated dimension apart, and let the next operation broadcast over it"
    if is_weight:
        return "store the weight once with the strides that are needed, outside the forward pass"
    if called in ("contiguous", "to"):
        return "delete the call and look again: if a later step copies instead, it only moved"
    if called in ("reshape", "reshape_as", "flatten", "ravel"):
        return "keep these dimensions apart, or merge them before the step that parted them"
    if called in _PRODUCTS:
        return (
            "store the operand with its batch dimensions in one run; "
            "in attention, use scaled_dot_product_attention"
        )
    return (
        f"apply {called} before the tensor is rearranged; or, if several calls copy, "
        "add one .contiguous() where the strides are made"
    )
