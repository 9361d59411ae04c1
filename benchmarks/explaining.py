"""explain and shares_memory: their cost, and that it does not grow with the tensor."""

import statistics
import timeit
from collections.abc import Callable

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

    big, small = tensors["17 million elements"], torch.zeros(3, 4).t()
    cases = {
        "three views as a picture": lambda: explain_views(big)._repr_svg_(),
        "a failed view, with its fixes tried": lambda: str(sw.explain(lambda: big.mT.view(-1))),
        "a large tensor as text": lambda: str(sw.explain(big[:, :, 128:256])),
        "a small tensor as a picture": lambda: sw.explain(small)._repr_svg_(),
    }
    for what, case in cases.items():
        row(f"`explain` of {what}", milliseconds(case))

    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True), 4)
    tokens = torch.randn(4, 64, 256)
    explained = milliseconds(lambda: str(sw.explain(lambda: model(tokens))), 9)
    plain = milliseconds(lambda: model(tokens), 9)
    row("`explain` of a 4-layer transformer's forward pass", explained, plain, "the pass alone")

    even, odd = big[..., ::2], big[..., 1::2]
    ours = milliseconds(lambda: sw.shares_memory(even, odd))
    peer = milliseconds(lambda: np.shares_memory(even.numpy(), odd.numpy()))
    row("`shares_memory` of interleaved slices", ours, peer, "NumPy, CPU tensors only")


if __name__ == "__main__":
    main()
