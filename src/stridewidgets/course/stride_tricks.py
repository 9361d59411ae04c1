"""Lesson 9: stride tricks."""

import torch

from ..exercises.definition import Exercise
from ..exercises.samples import fractions, numbered, varied


def _anti_diagonal(x: torch.Tensor) -> torch.Tensor:
    down, right = x.stride()
    top_right = x.storage_offset() + (len(x) - 1) * right
    return x.as_strided((len(x),), (down - right,), top_right)


def _convolve(image: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
    height, width = kernel.shape
    windows = image.unfold(0, height, 1).unfold(1, width, 1)
    return (windows * kernel).sum((2, 3))


EXERCISES = [
    Exercise(
        "diagonal",
        "Return the main diagonal of the matrix x as a view. Build it with as_strided.",
        lambda x: x.as_strided((min(x.shape),), (x.stride(0) + x.stride(1),)),
        inputs=varied((3, 3), (2, 4), (4, 3)),
        without=["diagonal", "numpy"],
        difficulty="easy",
        hints=[
            "One step along the diagonal is one step down and one step to the right.",
            "Take both steps from `x.stride()`. Left out, the offset stays that of x.",
        ],
        why="The diagonal's stride is the sum of the two strides. `x.diagonal()` uses it too.",
        mistakes=[
            (
                lambda x: x.as_strided((min(x.shape),), (x.shape[1] + 1,)),
                "That works the stride out from the shape, "
                "which is right only for a contiguous matrix.",
            ),
            (
                lambda x: x.as_strided((min(x.shape),), (sum(x.stride()),), 0),
                "The offset counts from the start of the storage, not from the start of x.",
            ),
        ],
    ),
    Exercise(
        "frames",
        "Return a view of the vector signal with one row for each whole window of this size. "
        "Each window starts hop entries after the one before.",
        lambda signal, size, hop: signal.unfold(0, size, hop),
        inputs=[
            (numbered(7), 3, 2),
            (numbered(14)[2:7], 3, 1),
            (numbered(16)[::2], 4, 2),
            (numbered(20)[1:9], 2, 3),
            (numbered(6)[1:4], 3, 1),
        ],
        difficulty="medium",
        hints=[
            "Along a row you move one entry of the signal. Down a column you move hop entries.",
            "There are (len(signal) - size) // hop + 1 windows. `unfold` counts them for you.",
        ],
        why="The strides are (hop * s, s), where s is the signal's stride. `unfold` stays inside "
        "the tensor, while `as_strided` checks only that it stays inside the storage.",
        mistakes=[
            (
                lambda signal, size, hop: signal.as_strided(
                    ((len(signal) - size) // hop + 1, size), (hop, 1)
                ),
                "That assumes that the signal has stride 1. Scale both strides by its real one.",
            ),
            (
                lambda signal, size, hop: signal.unfold(0, size, hop).contiguous(),
                "The windows are right, but they are copies. "
                "They can overlap in the signal's own storage.",
            ),
        ],
    ),
    Exercise(
        "convolve",
        "Slide kernel over image, both matrices, with no padding and no flip. Return the sum of "
        "the products at each place, without torch's own convolutions.",
        _convolve,
        inputs=[
            (image, numbered(*size) - 1.5)
            for shape, size in [((3, 4), (2, 2)), ((5, 4), (3, 2))]
            for image in fractions(shape)
        ],
        without=["convolution"],
        difficulty="medium",
        hints=[
            "First make a view of every window, with shape (rows, columns, height, width).",
            "Unfold dimension 0 and then dimension 1. The kernel broadcasts against the result.",
        ],
        why="`unfold` makes every window for free. Multiplying them by the kernel is the first "
        "step that allocates, and the product is as large as all the windows together.",
        mistakes=[
            (
                lambda image, kernel: (
                    image.unfold(1, kernel.shape[1], 1).unfold(0, len(kernel), 1) * kernel
                ).sum((2, 3)),
                "Each window meets the kernel transposed. Its rows should come before its columns.",
            ),
            (
                lambda image, kernel: _convolve(image, kernel.flip(0, 1)),
                "That flips the kernel, as in signal processing. Neural networks do not.",
            ),
        ],
    ),
    Exercise(
        "anti-diagonal",
        "x is square, and its row stride is the longer one. Return the diagonal from top right to "
        "bottom left, as a view.",
        _anti_diagonal,
        inputs=[x for x in varied((3, 3), (4, 4)) if x.stride(0) > x.stride(1)],
        difficulty="hard",
        hints=[
            "One step is one row down and one column to the left. Is that forwards in storage?",
            "The stride is the difference of x's strides. The offset is the position of x[0, -1].",
        ],
        why="Down and left is still forwards in storage, so a positive stride does it. `flip` "
        "would need a negative stride, so it copies.",
        mistakes=[
            (
                lambda x: x.flip(1).diagonal(),
                "Nothing needs reversing: one positive stride is enough for this diagonal.",
            ),
            (
                lambda x: x.as_strided(
                    (len(x),), (x.stride(0) - x.stride(1),), (len(x) - 1) * x.stride(1)
                ),
                "The offset counts from the start of the storage, so add x's own.",
            ),
        ],
    ),
]
