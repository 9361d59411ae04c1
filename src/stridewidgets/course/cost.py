"""Lesson 7: what layout costs. Answers are graded on layouts and bytes, never on time."""

import torch

from ..exercises.definition import Exercise
from ..exercises.samples import fractions, noise, numbered, varied

_POSITIONS = numbered(64, 64)
_PARTS = {
    "x[0]": _POSITIONS[0],
    "x[:, 0]": _POSITIONS[:, 0],
    "x[:, :16]": _POSITIONS[:, :16],
    "x[:, ::16]": _POSITIONS[:, ::16],
    "x": _POSITIONS,
}
_LINES = {code: len({*(part // 16).flatten().tolist()}) for code, part in _PARTS.items()}


def _stage(x: torch.Tensor, buffer: torch.Tensor) -> torch.Tensor:
    front = buffer[: x.numel()].view(x.shape)
    return front.copy_(x)


EXERCISES = [
    Exercise(
        "cache-lines",
        "x is a contiguous (64, 64) float32 tensor that starts on a 64-byte cache line. How many "
        f"lines does each of these read? {', '.join(_LINES)}",
        _LINES,
        difficulty="easy",
        hints=[
            "A line holds 16 float32 values, so a row of x fills 4 lines.",
            "Reading one value fetches its whole line. "
            "Count the lines with at least one value read.",
        ],
        why="Memory moves in whole lines. `x[:, ::16]` reads a sixteenth of the values and fetches "
        "as much as all of x, while `x[:, :16]` reads four times as many values from a quarter of "
        "the lines.",
        mistakes=[
            (
                {code: part.numel() // 16 for code, part in _PARTS.items()},
                "That assumes that the values read are packed together. "
                "Those with gaps between them lie on different lines.",
            ),
            (
                {code: part.numel() for code, part in _PARTS.items()},
                "Those are the counts of values. Up to 16 of them share a line.",
            ),
        ],
    ),
    Exercise(
        "window-sums",
        "x has shape (batch, time, features). Return, for each batch entry, the sum of its times "
        "from start up to stop. Copy no part of x, not even by arithmetic.",
        lambda x, start, stop: x[:, start:stop].sum((1, 2)),
        inputs=[
            (x, *window)
            for shape, window in [((2, 4, 3), (1, 4)), ((3, 6, 2), (2, 5))]
            for x in fractions(shape)
        ]
        + [(noise(2, 160, 128).sign_(), 16, 144)],  # large enough for a copy by NumPy to show
        demands=["frugal"],
        difficulty="easy",
        hints=[
            "A reduction follows any strides. It needs neither a contiguous nor a flat input.",
            "`sum` accepts a tuple of dimensions.",
        ],
        why="The sum reads each value once, where it lies. A copy first would read it, write it "
        "and read it again.",
        mistakes=[
            (
                lambda x, start, stop: x[:, start:stop].flatten(1).sum(1),
                "The sum can read the window where it lies, in any layout.",
            ),
        ],
    ),
    Exercise(
        "match-layout",
        "x is dense, and y has its shape and dtype. "
        "Return y's values in a tensor with x's strides and dtype.",
        lambda x, y: torch.empty_like(x).copy_(y),
        inputs=[
            (x, y.add_(50))
            for x in [numbered(4, 3).t(), numbered(2, 3, 4).permute(2, 0, 1), numbered(2, 3)]
            for y in varied(x.shape)
        ]
        + [(noise(3, 2).t(), noise(2, 3))],
        demands=["dtype", "strides"],
        difficulty="medium",
        hints=[
            "Allocate first, and fill afterwards. Which functions inherit a layout?",
            "`copy_` matches elements by index, whatever the strides on each side.",
        ],
        why="One copy pays for the reordering, as in `torch.empty_like(x).copy_(y)`. "
        "After that, `x + y` walks both storages in step.",
        mistakes=[
            (
                lambda x, y: y.contiguous(),
                "Contiguous is not the goal. It is the mismatch with x that is slow.",
            ),
            (
                lambda x, y: x.copy_(y),
                "The strides are right, but that overwrites x. Allocate a tensor like it.",
            ),
        ],
    ),
    Exercise(
        "reuse-buffer",
        "buffer is a contiguous vector with room for x. Return x's values as a contiguous tensor "
        "of x's shape at the front of buffer. Copy them only once, and allocate nothing.",
        _stage,
        inputs=[(x, numbered(x.numel() + 4).fill_(-1)) for x in varied((2, 3), (2, 2, 3))]
        + [(numbered(128, 128).t(), numbered(128 * 129))],  # a copy by NumPy shows at this size
        demands=["contiguous", "view", "frugal"],
        difficulty="hard",
        hints=[
            "Make a view of the buffer that looks like the result, before any value moves.",
            "Slice off `x.numel()` slots, view them as `x.shape`, and `copy_` into that.",
        ],
        why="The front of a contiguous vector views as any shape, so x can be copied straight "
        "into it, and no step allocates.",
        mistakes=[
            (
                lambda x, buffer: x.contiguous(),
                "The result must live in the buffer.",
            ),
            (
                lambda x, buffer: buffer[: x.numel()].copy_(x.reshape(-1)).view(x.shape),
                "x is copied once on the way, and again into the buffer. Shape the buffer instead.",
            ),
        ],
    ),
]
