"""An endless supply of small questions."""

from functools import lru_cache
from random import Random

import torch

from .question import Question, pose

# Ways to leave a tensor of shape (a, b, c), or part of it, in an interesting layout.
_STARTS = (
    "x[0]",
    "x[0].t()",
    "x[1:]",
    "x[:, 1:]",
    "x[:, 1]",
    "x[..., ::2]",
    "x[..., :2]",
    "x[..., 1]",
    "x[::2]",
    "x.transpose(0, 1)",
    "x.transpose(1, 2)",
    "x.permute(2, 0, 1)",
    "x.permute(1, 2, 0)",
    "x[0, 0].expand({a}, {c})",
    "x[:, :1].expand({a}, {b}, {c})",
)
# The sizes always fit, so an error is always about layout.
_OUTCOME_ENDINGS = (
    ".view(-1)",
    ".view({first}, -1)",
    ".view(-1, {last})",
    ".reshape(-1)",
    ".reshape({first}, -1)",
    ".reshape(-1, {last})",
    ".flatten(0, 1)",
    ".contiguous()",
)
_STRIDE_ENDINGS = ("", "", "", ".contiguous()", ".clone()", ".transpose(0, 1)")


@lru_cache(maxsize=4)  # a drill asks for each question as the next one, then as the current one
def drill_question(seed: int, number: int) -> Question:
    """The same question for the same seed and number. Every third asks for strides."""
    random = Random(f"{seed} {number}")
    asks_strides = number % 3 == 0
    # Slices of (3, 3, 4) have no size-1 dimension, whose stride would be a guess.
    a, b, c = (3, 3, 4) if asks_strides else random.choice([(3, 2, 4), (2, 3, 4), (4, 2, 3)])
    x = torch.arange(a * b * c, device="cpu").view(a, b, c)
    start = random.choice(_STARTS).format(a=a, b=b, c=c)
    if asks_strides:
        return pose(start + random.choice(_STRIDE_ENDINGS), "strides", {"x": x})
    first, *_, last = eval(start, {"x": x}).shape
    ending = random.choice(_OUTCOME_ENDINGS).format(first=first, last=last)
    return pose(start + ending, "outcome", {"x": x})
