"""Lesson 8: aliasing and boundaries."""

from typing import Any

import numpy as np
import torch

from ..definition import Exercise
from ..samples import numbered, varied

_FRAME = numbered(2, 2, 3, dtype=torch.uint8).numpy()


def _clear_rows(x: torch.Tensor, rows: list[int]) -> None:
    x[rows] = 0


def _shift_history(history: torch.Tensor, newest: torch.Tensor) -> None:
    history[:, 1:] = history[:, :-1].clone()
    history[:, 0] = newest


def _shift_by_columns(history: torch.Tensor, newest: torch.Tensor) -> None:
    for time in range(1, history.shape[1]):
        history[:, time] = history[:, time - 1]
    history[:, 0] = newest


def _shift_unguarded(history: torch.Tensor, newest: torch.Tensor) -> None:
    history[:, 1:] = history[:, :-1]
    history[:, 0] = newest


def _to_tensor(frame: np.ndarray[Any, Any]) -> torch.Tensor:
    if min(frame.strides) < 0:
        frame = frame.copy()
    return torch.from_numpy(frame)


EXERCISES = [
    Exercise(
        "clear-rows",
        "Set the rows of x that the list rows names to zero, in place.",
        _clear_rows,
        inputs=[(x, rows) for n, rows in [(3, [0, 2]), (5, [4, 1, 2])] for x in varied((n, 3))],
        hints=[
            "Is `x[rows]` a view or a copy, when rows is a list?",
            "An assignment to `x[rows]` is a different operation from reading `x[rows]`.",
        ],
        why="Reading `x[rows]` makes a copy. "
        "Assigning to it is one operation, which writes into x.",
        mistakes=[
            (
                lambda x, rows: x[rows].zero_(),
                "Indexing by a list copies, so the zeros went into a tensor that was thrown away.",
            ),
        ],
    ),
    Exercise(
        "leave-one-out",
        "Return a square matrix whose row i is the vector v with entry i set to zero. "
        "Leave v as it is.",
        lambda v: v.repeat(len(v), 1).fill_diagonal_(0),
        inputs=[v.add_(1) for v in varied((3,), (5,))],
        demands=["own"],
        hints=[
            "How many slots does `v.expand(n, n)` have, and whose are they?",
            "Make a real copy for each row first. `fill_diagonal_(0)` does the rest.",
        ],
        why="Rows that will differ need slots of their own. Through an expanded tensor, each write "
        "reaches every row, and v too.",
        mistakes=[
            (
                lambda v: v.expand(len(v), -1).fill_diagonal_(0),
                "The rows share v's slots, so each zero spread to all of them, and to v.",
            ),
            (
                lambda v: v.clone().expand(len(v), -1).fill_diagonal_(0),
                "A clone before `expand` protects v, but the rows still share their slots.",
            ),
        ],
    ),
    Exercise(
        "class-token",
        "x has shape (batch, tokens, features). Return token 0 of each batch entry, in a tensor "
        "that keeps no other memory alive.",
        lambda x: x[:, 0].clone(),
        inputs=varied((2, 3, 2), (1, 4, 3)),
        demands=["compact", "own"],
        hints=[
            "A view holds on to its whole storage, however little of it the view reads.",
            "You need a method that always copies, even when the slice is contiguous.",
        ],
        why="`clone()` always makes a storage of just the right size. Clone before "
        "`torch.save` too, since it writes the whole storage of a view.",
        mistakes=[
            (lambda x: x[:, 0], "A slice is a view, and `detach()` gives another view."),
            (
                lambda x: x[:, 0].contiguous(),
                "With a batch of 1 the slice is contiguous already, "
                "so `contiguous()` returns it as it is.",
            ),
        ],
    ),
    Exercise(
        "shift-history",
        "history has shape (batch, time). In place, move every column one place to the right, "
        "dropping the last, and put newest in column 0.",
        _shift_history,
        inputs=[
            (history, numbered(len(history)) + 50) for history in varied((2, 4), (3, 5), (1, 4))
        ],
        hints=[
            "`history[:, 1:]` and `history[:, :-1]` share slots. "
            "Which are read after being written?",
            "Clone the source before you write.",
        ],
        why="The source and the destination overlap, so the copy would read slots that it has "
        "already overwritten. Torch notices that only when both are dense.",
        mistakes=[
            (
                _shift_unguarded,
                "The source and the destination share slots, "
                "so the copy reads what it has just written.",
            ),
            (
                _shift_by_columns,
                "Each column was read after it had been overwritten, so the first one spread.",
            ),
        ],
    ),
    Exercise(
        "to-tensor",
        "Return the NumPy array frame as a tensor. Share its memory whenever torch can.",
        _to_tensor,
        inputs=[
            _FRAME,
            _FRAME[..., ::-1],
            _FRAME.transpose(2, 0, 1),
            _FRAME[::-1],
            _FRAME[..., ::2],
        ],
        hints=[
            "Torch accepts any NumPy strides but one kind. Look at `frame.strides`.",
            "Copy the array if one of its strides is negative, and only then.",
        ],
        why="NumPy reverses a dimension with a negative stride, which torch does not have. "
        "Every other layout crosses over with no copy.",
        mistakes=[
            (
                lambda frame: torch.from_numpy(frame),
                "A reversed array has a negative stride, and needs a copy on the NumPy side.",
            ),
            (
                lambda frame: torch.from_numpy(np.ascontiguousarray(frame)),
                "`ascontiguousarray` also copies transposed and sliced arrays, "
                "which torch can share.",
            ),
        ],
    ),
    Exercise(
        "expand-backward",
        "y = x.expand(...), and grad is the gradient for y. Return the gradient for x, which has "
        "this shape and the same rank as y.",
        lambda grad, shape: grad.sum_to_size(shape),
        inputs=[
            (grad, shape)
            for size, shape in [((3, 4), (1, 4)), ((3, 3), (3, 1)), ((2, 3, 2), (1, 3, 1))]
            for grad in varied(size, dtype=torch.float32)
        ],
        demands=[],
        hints=[
            "One slot of x feeds many elements of y. What does a small change to that slot do?",
            "Sum over each dimension where shape has size 1, with `keepdim=True`.",
        ],
        why="A slot that is read many times collects the gradient of every read. `sum_to_size` "
        "sums over the dimensions where shape has size 1, and takes a gradient of any layout.",
        mistakes=[
            (
                lambda grad, shape: (
                    (total := grad.sum_to_size(shape)) * total.numel() / grad.numel()
                ),
                "That is the mean. Each read adds its whole gradient.",
            ),
            (
                lambda grad, shape: grad[tuple(map(slice, shape))],
                "That keeps the gradient of the first read and drops the others.",
            ),
        ],
    ),
]
