"""Lesson 5: permutation."""

import torch

from ..core.layout import Layout
from ..core.wording import kind_of
from ..exercises import Exercise
from ..exercises.samples import numbered, varied

_X = numbered(2, 3, 4)
_PERMUTED = _X.permute(1, 2, 0)


def _memory_order(x: torch.Tensor) -> torch.Tensor:
    order = sorted(range(x.ndim), key=x.stride, reverse=True)
    return x.permute(order)


def _windows_are_dense(cache: torch.Tensor) -> str | None:
    for stop in range(1, cache.shape[2] + 1):
        if not (window := Layout.of(cache[:, :, :stop])).is_dense:
            return f"`cache[:, :, :{stop}]` has strides {window.strides}. It is {kind_of(window)}."
    return None


EXERCISES = [
    Exercise(
        "permuted-strides",
        "x is a contiguous (2, 3, 4) tensor. Give the shape and the strides of x.permute(1, 2, 0).",
        {"shape": tuple(_PERMUTED.shape), "strides": _PERMUTED.stride()},
        inputs=[_X],
        difficulty="easy",
        hints=[
            "Write x's sizes and strides as pairs: (2, 12), (3, 4), (4, 1).",
            "`permute(1, 2, 0)` lists the old dimensions in their new order. "
            "Each pair moves whole.",
        ],
        why="Each dimension takes its size and its stride with it, and storage stays as it is.",
        mistakes=[
            (
                {"shape": (4, 2, 3), "strides": (1, 12, 4)},
                "That reads the numbers as where each dimension goes. "
                "They say where each comes from.",
            ),
            (
                {"shape": (3, 4, 2), "strides": (8, 2, 1)},
                "Those are the strides after `contiguous()`. `permute` moves no value.",
            ),
        ],
    ),
    Exercise(
        "channels-first",
        "Return a (height, width, colour) image as a (colour, height, width) view.",
        lambda image: image.permute(2, 0, 1),
        inputs=varied((2, 4, 3), (3, 3, 3)),
        difficulty="easy",
        hints=[
            "The colour of each pixel must stay with that pixel. Does `reshape` promise that?",
            "List the old dimensions in their new order. Colour is dimension 2.",
        ],
        why="`permute` changes which index means what. `reshape` keeps the index order and cuts "
        "it up anew, so each colour plane gets a mix of all three colours.",
        mistakes=[
            (
                lambda image: image.reshape(3, *image.shape[:2]),
                "The values are still in their old index order, "
                "so the colours are mixed across the planes.",
            ),
            (
                lambda image: image.transpose(0, 2),
                "Colour comes first, but height and width have swapped places too.",
            ),
        ],
    ),
    Exercise(
        "channels-last",
        "Return the (N, C, H, W) batch x with the same shape and values, stored channels-last. "
        "Copy only when there is no other way.",
        lambda x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
        inputs=[*varied((1, 3, 2, 2), (2, 2, 2, 3)), numbered(2, 2, 3, 4).permute(0, 3, 1, 2)],
        demands=["strides", "view"],
        difficulty="medium",
        hints=[
            "Channels-last is the layout that would be contiguous in the order N, H, W, C.",
            "Permute to that order, make it contiguous, and permute back.",
        ],
        why="Permute, make contiguous, permute back: only the middle call moves values. "
        "`x.contiguous(memory_format=torch.channels_last)` does all three in one call.",
        mistakes=[
            (
                lambda x: x.permute(0, 2, 3, 1).contiguous(),
                "Channels-last keeps the shape (N, C, H, W). Only the strides change.",
            ),
            (
                lambda x: x,
                "That is x's own layout. The values have to move to a storage in another order.",
            ),
        ],
    ),
    Exercise(
        "memory-order",
        "x is dense, with no size-1 dimension. Return the permuted view of x that is contiguous.",
        _memory_order,
        inputs=[
            _PERMUTED,
            _X.permute(2, 0, 1),
            _X,
            numbered(3, 3).t(),
            numbered(6, 2, 3, 2).permute(1, 2, 0, 3)[:, :, 2:4],
        ],
        difficulty="medium",
        hints=[
            "In a contiguous tensor, how do the strides change from the first dimension to "
            "the last?",
            "Sort the numbers of the dimensions by stride, longest first, "
            "and permute by that list.",
        ],
        why="A dense tensor is one block read in another order. Sorting the dimensions by stride "
        "finds the order in which it is stored, at no cost.",
        mistakes=[
            (
                lambda x: x.contiguous(),
                "The dimensions are still in x's order. Move the dimensions, and not the values.",
            ),
            (
                lambda x: x.permute(sorted(range(x.ndim), key=x.stride)),
                "That puts the shortest stride first. In a contiguous tensor it comes last.",
            ),
        ],
    ),
    Exercise(
        "dense-windows",
        "Return zeros of shape (batch, heads, time, features), laid out so that every slice "
        "cache[:, :, start:stop] is dense.",
        lambda batch, heads, time, features: torch.zeros(time, batch, heads, features).permute(
            1, 2, 0, 3
        ),
        inputs=[(2, 2, 3, 2), (2, 3, 5, 4), (3, 1, 4, 2)],
        demands=[_windows_are_dense],
        difficulty="hard",
        hints=[
            "Slicing which dimension of a contiguous tensor never leaves gaps?",
            "Allocate with time as the first dimension, "
            "then permute to the shape that was asked for.",
        ],
        why="With time outermost in storage, a range of times is one block. The slice is not "
        "contiguous, but it is dense.",
        mistakes=[
            (
                lambda *shape: torch.zeros(shape),
                "In a contiguous cache, each head holds all its times together, "
                "so a window takes a piece from each.",
            ),
        ],
    ),
]
