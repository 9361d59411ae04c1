"""Lesson 4: view versus reshape."""

import torch

from ..core.sharing import shares_memory
from ..exercises.definition import Exercise
from ..exercises.samples import numbered, varied

_X = numbered(2, 3, 4)[:, :2]
_OUTCOMES = {
    shape: "view" if shares_memory(_X.reshape(shape), _X) else "copy"
    for shape in [(16,), (2, 8), (4, 4), (8, 2), (2, 4, 2)]
}


def _load_weights(w: torch.Tensor, flat: torch.Tensor) -> None:
    rows, columns = w.shape
    w.copy_(flat.view(columns, rows).t())


def _packets(count: int, header: int) -> torch.Tensor:
    """Rows of this many header bytes and then two float32 values."""
    floats = numbered(count, 2, dtype=torch.float32) + 1.5
    return torch.cat([floats.new_full((count, header), 9).byte(), floats.view(torch.uint8)], 1)


def _raw_bytes(packets: torch.Tensor, header: int) -> torch.Tensor:
    body = packets[:, header:]
    try:
        return body.view(torch.float32)
    except RuntimeError:
        return body.clone(memory_format=torch.contiguous_format).view(torch.float32)


EXERCISES = [
    Exercise(
        "view-or-copy",
        "x has shape (2, 2, 4) and strides (12, 4, 1). "
        f'For each shape of {[*_OUTCOMES]}, is x.reshape(shape) a "view" or a "copy"?',
        _OUTCOMES,
        inputs=[_X],
        difficulty="easy",
        hints=[
            "Find the runs. For each pair of neighbours, "
            "is the outer stride the inner size times its stride?",
            "There is a run of 2 and then a run of 8. No new dimension may span both.",
        ],
        why="Dims 1 and 2 are one run of 8, which (2, 8) merges and (2, 4, 2) cuts anew. Each "
        "other shape has a dimension that would cross the gap between the two blocks.",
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
        difficulty="easy",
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
                "That copies unless the hops are all +1. A view needs only equal hops.",
            ),
        ],
    ),
    Exercise(
        "load-weights",
        "The vector flat holds a matrix column after column. Write it into the matrix w, in place.",
        _load_weights,
        inputs=[(w, numbered(w.numel()) + 50) for w in varied((3, 4), (3, 3))],
        difficulty="medium",
        hints=[
            "If a reshape of w has to copy, where does a write to it go? Reshape flat instead.",
            "Cut flat into rows as long as a column of w. How does that matrix relate to w?",
        ],
        why="Reshape the source and never the destination. A copy of the source is harmless, but "
        "a write to a copy of the destination is lost. A transpose is safe on either side.",
        mistakes=[
            (
                lambda w, flat: w.t().reshape(-1).copy_(flat),
                "Where w has to be copied to take that shape, the write goes to the copy, "
                "and that is thrown away.",
            ),
            (
                lambda w, flat: w.t().view(-1).copy_(flat),
                "`view` at least fails aloud. "
                "Which of the two tensors can always take the other's shape?",
            ),
            (
                lambda w, flat: w.copy_(flat.view(w.shape)),
                "That fills w row after row. The first values of flat belong in column 0.",
            ),
            (
                lambda w, flat: flat.view(w.shape[::-1]).t(),
                "To change the caller's w, write to its slots: `w.copy_(...)` or `w[...] = ...`.",
            ),
        ],
    ),
    Exercise(
        "raw-bytes",
        "Each row of the uint8 matrix packets is header bytes and then some float32 values. "
        "Return the values as a float32 matrix. Copy only when there is no other way.",
        _raw_bytes,
        inputs=[
            (_packets(2, 4), 4),
            (_packets(2, 2), 2),
            (_packets(2, 4).t().contiguous().t(), 4),
            (_packets(1, 1), 1),
            (_packets(2, 4)[:, 1:], 3),
        ],
        demands=["dtype", "view"],
        difficulty="hard",
        hints=[
            "`view(torch.float32)` joins 4 bytes into one slot. What must the strides and the "
            "offset be, to be counted in such slots?",
            "Try the view, and copy if it raises. A single row is contiguous at any offset, so "
            "`contiguous()` will not do.",
            "`clone` takes a `memory_format`, and then always makes fresh strides at offset 0.",
        ],
        why="A float32 view counts in slots of 4 bytes. So it needs a last stride of 1, and an "
        "offset and a row stride that 4 divides. Being contiguous is neither needed nor enough.",
        mistakes=[
            (
                lambda packets, header: packets[:, header:].float(),
                "That converts each byte. `view(dtype)` reads the same bytes in another way.",
            ),
            (
                lambda packets, header: packets[:, header:].view(torch.float32),
                "No float32 strides and offset can describe these bytes. This case needs a copy.",
            ),
            (
                lambda packets, header: packets[:, header:].contiguous().view(torch.float32),
                "Contiguity is the wrong question. Rows with gaps can be viewed, and a single "
                "contiguous row at an odd offset cannot.",
            ),
        ],
    ),
]
