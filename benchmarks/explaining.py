"""explain and shares_memory: their cost, and that it does not grow with the tensor."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

import stridewidgets as sw
from stridewidgets.diagnosis.explaining import Explanation


def milliseconds(case: Callable[[], object], times: int = 200) -> float:
    case()
    return 1000 * statistics.median(timeit.repeat(case, number=1, repeat=times))


def row(what: str, ours: float, peer: float | None = None, name: str = "", goal: str = "") -> None:
    beside = f"{peer:.3g} ms ({name}) | {ours / peer:.3g}x" if peer else " | "
    print(f"| {what} | {ours:.3g} ms | {beside} | {goal} |")


def explain_views(x: torch.Tensor) -> Explanation:
    return sw.explain(lambda: x.transpose(1, 2)[:, ::2].unsqueeze(0))


FIRST = """import time, torch, stridewidgets as sw
x = torch.zeros(3, 4); start = time.perf_counter()
str(sw.explain(lambda: x.t().view(-1))); print(1000 * (time.perf_counter() - start))"""


def failed_view(x: torch.Tensor) -> Exception:
    try:
        x.transpose(1, 2).view(x.size(0), -1)
    except (RuntimeError, ValueError) as error:
        return error
    raise AssertionError


def shrink(rounds: int) -> None:
    y = torch.zeros(rounds + 1)
    for i in range(rounds):
        y[0] = i
        y = y[1:]


def per_step(what: str, function: Callable[[], object], goal: str) -> None:
    steps = len(sw.explain(function).steps)
    times = 31 if steps < 1000 else 3
    added = milliseconds(lambda: str(sw.explain(function)), times) - milliseconds(function, times)
    each = f"{1000 * added / steps:.0f} µs a step"
    print(f"| `explain` of {what}, {steps:,} steps | {each} | | | {goal} |")


def main() -> None:
    torch.set_num_threads(1)
    tensors = {
        "120 elements": torch.zeros(2, 3, 4, 5),
        "17 million elements": torch.zeros(16, 8, 1024, 128),
        "a trillion elements (meta)": torch.empty(1000, 1000, 1000, 1000, device="meta"),
    }
    for size, x in tensors.items():
        took = milliseconds(lambda: str(explain_views(x)))  # noqa: B023
        row(f"`explain` of three views as text, {size}", took, goal="under 2 ms")

    big = tensors["17 million elements"]
    cases = {
        "three views as HTML": lambda: explain_views(big)._repr_html_(),
        "a failed view, with its fix": lambda: str(sw.explain(lambda: big.mT.view(-1))),
        "a large tensor as text": lambda: str(sw.explain(big[:, :, 128:256])),
    }
    for what, case in cases.items():
        row(f"`explain` of {what}", milliseconds(case))
    for size, x in tensors.items():
        error = failed_view(x)
        took = milliseconds(lambda: str(sw.explain(error)))  # noqa: B023
        row(f"`explain` of a caught error, {size}", took, goal="under 10 ms")

    for width, batch in ((32, (2, 16)), (256, (4, 64))):
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        model, tokens = nn.TransformerEncoder(layer, 4), torch.randn(*batch, width)
        per_step(f"a 4-layer transformer of width {width}", partial(model, tokens), "30 µs")
    for rounds in (1_000, 10_000):
        per_step(f"{rounds:,} rounds of `y[0] = i; y = y[1:]`", partial(shrink, rounds), "the same")
    first = [float(subprocess.check_output([sys.executable, "-c", FIRST])) for _ in range(5)]
    row("The first `explain` in a process, with imports", statistics.median(first), goal="100 ms")

    even, odd = big[..., ::2], big[..., 1::2]
    ours = milliseconds(lambda: sw.shares_memory(even, odd))
    peer = milliseconds(lambda: np.shares_memory(even.numpy(), odd.numpy()))
    row("`shares_memory` of interleaved slices", ours, peer, "NumPy, CPU tensors only")


if __name__ == "__main__":
    main()
