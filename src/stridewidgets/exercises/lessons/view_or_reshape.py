"""Lesson 4: view versus reshape."""

import torch

from ...sharing import shares_memory
from ..definition import Exercise
from ..samples import numbered, varied

_X = numbered(2, 3, 4)[:, :2]
_OUTCOMES = {
    shape: "view" if shares_memory(_X.reshape(shape), _X) else "copy"
    for shape in [(16,), (2, 8), (4, 4), (8, 2), (2, 4, 2)]
}


def _load_weights(w: torch.Tensor, flat: torch.Tensor) -> None:
    w.copy_(flat.view(w.shape))


EXERCISES = [
    Exercise(
        "view-or-copy",
        "x has shape (2, 2, 4) and strides (12, 4, 1). "
        f'For each shape of {[*_OUTCOMES]}, is x.reshape(shape) a "view" or a "copy"?',
        _OUTCOMES,
        inputs=[_X],
        hints=[
            "Find the runs. For each pair of neighbours, "
            "is the outer stride the inner size × stride?",
            "There is a run of 2 and then a run of 8. No new dimension may span both.",
        ],
        why="Dims 1 and 2 are one run of 8, which (2, 8) merges and (2, 4, 2) cuts anew. "
        "Each other "
        "shape has a dimension that would cross the gap between the two blocks.",
        mistakes=[
            (
                dict.fromkeys(_OUTCOMES, "copy"),
                "A view does not need a contiguous tensor. It can regroup the inside of any run.",
            ),
            (
                _OUTCOMES | {(4, 4): "view"},
                "For (4, 4), the rows would start at positions 0, 4, 12 and 16. "
                "Is that one stride?",
            ),
        ],
    ),
    Exercise(
        "flat-hits",
        "Return the first k rows of the matrix hits as a vector. "
        "Copy only when there is no other way.",
        lambda hits, k: hits[:k].reshape(-1),
        inputs=[(hits, k) for shape, k in [((3, 4), 2), ((4, 3), 1)] for hits in varied(shape)],
        hints=[
            "Some of the inputs are transposed or sliced, and some of those are still one run.",
            "One method views when the runs allow it, and copies when they do not.",
        ],
        why="`reshape` views exactly when `view` would succeed, and copies otherwise. "
        "`contiguous().view(-1)` also copies a single run whose step is not 1.",
        mistakes=[
            (
                lambda hits, k: hits[:k].view(-1),
                "This is the original bug: `view` fails when the rows are not one run.",
            ),
            (
                lambda hits, k: hits[:k].contiguous().view(-1),
                "`contiguous()` and `ravel()` insist on a step of 1. "
                "A view needs only one run, of any step.",
            ),
        ],
    ),
    Exercise(
        "load-weights",
        "Write the vector flat into w in place, in index order.",
        _load_weights,
        inputs=[(w, numbered(w.numel()) + 50) for w in varied((3, 4), (2, 3, 2))],
        hints=[
            "If `w.reshape(-1)` has to copy, where does a write to it go?",
            "Leave the destination as it is, and change the shape of the source.",
        ],
        why="Reshape the source and never the destination. A copy of the source is harmless, but "
        "a write to a copy of the destination is lost.",
        mistakes=[
            (
                lambda w, flat: w.reshape(-1).copy_(flat),
                "When `reshape` or `flatten` copies, the write goes to the copy, "
                "and that is thrown away.",
            ),
            (
                lambda w, flat: w.view(-1).copy_(flat),
                "`view` at least fails aloud. "
                "Which of the two tensors can always take the other's shape?",
            ),
            (
                lambda w, flat: flat.view(w.shape),
                "`w = ...` only gives the name to another tensor. "
                "Write with `w.copy_(...)` or `w[...] = ...`.",
            ),
        ],
    ),
    Exercise(
        "raw-bytes",
        "x is a float32 matrix of shape (rows, columns). Return its bytes as a uint8 matrix of "
        "shape (rows, 4 × columns). A copy is fine.",
        lambda x: x.clone(memory_format=torch.contiguous_format).view(torch.uint8),
        inputs=[
            *varied((2, 2), dtype=torch.float32),
            numbered(1, 3, dtype=torch.float32).t(),
            numbered(2, 3, dtype=torch.float32).t()[:1, :1],
        ],
        hints=[
            "`view(torch.uint8)` cuts each element into 4, and needs a last stride of 1 to do it.",
            "Shape (3, 1) with strides (1, 3) is contiguous. What does `contiguous()` do to it?",
            "`clone` takes a `memory_format`, and then always makes fresh strides.",
        ],
        why="`view(dtype)` checks the last stride even on a size-1 dimension, where `contiguous()` "
        "sees nothing to mend. A clone in the contiguous format always has a last stride of 1.",
        mistakes=[
            (
                lambda x: x.to(torch.uint8),
                "`to` converts each value. `view(dtype)` reads the same bytes in another way.",
            ),
            (
                lambda x: x.contiguous().view(torch.uint8),
                "This tensor is contiguous already, so `contiguous()` left its last stride alone.",
            ),
        ],
    ),
]
