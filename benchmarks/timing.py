"""Is `compare` quick, and is it right? Run on a quiet machine: `python -m benchmarks.timing`."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import torch
from IPython.core.interactiveshell import InteractiveShell
from torch.utils.benchmark import Timer

import stridewidgets as sw

from .table import row

TRIALS = 50


def seconds_for(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def square(side: int) -> torch.Tensor:
    return torch.rand(side, side, device=sw.default_device())


def time_to_a_verdict(side: int) -> None:
    x, shell = square(side), InteractiveShell.instance()
    shell.push({"x": x})
    ours = seconds_for(lambda: str(sw.compare({"view": x.t, "copy": lambda: x.t().contiguous()})))
    peer = sum(
        seconds_for(partial(shell.run_line_magic, "timeit", f"-q {statement}"))
        for statement in ("x.t()", "x.t().contiguous()")
    )
    what = f"verdict on view and copy, side {side}"
    row(what, f"{ours:.2f} s", f"%timeit {peer:.1f} s", f"{peer / ours:.0f}x", "10x")


def verdicts(side: int) -> None:
    x = square(side)

    def once() -> None:
        x.t().contiguous()

    def twice() -> None:
        x.t().contiguous()
        x.t().contiguous()

    ties = sum(sw.compare({"a": once, "b": once}).winner is None for _ in range(TRIALS))
    found = sum(sw.compare({"a": twice, "b": once}).winner == "b" for _ in range(TRIALS))
    row(f"no winner for a copy against itself, side {side}", f"{ties} of {TRIALS}", "", "", "50")
    row(f"true 2x difference found, side {side}", f"{found} of {TRIALS}", "", "", "49")


def agreement() -> None:
    small, large = square(300), square(1500)
    out = torch.empty_like(large)
    cases = {
        "view": lambda: large.t(),
        "small transposed copy": lambda: small.t().contiguous(),
        "matmul": lambda: small @ small,
        "add": lambda: torch.add(large, large, out=out),
        "add, one transposed": lambda: torch.add(large, large.t(), out=out),
    }
    # A shared cache makes the true time drift within seconds, so the two tools take turns.
    turns: dict[str, list[tuple[float, float]]] = {label: [] for label in cases}
    for _ in range(9):
        for label, ours in sw.compare(cases).medians.items():
            timer = Timer("case()", globals={"case": cases[label]})
            turns[label].append((ours, timer.blocked_autorange(min_run_time=0.2).median))
    for label, pairs in turns.items():
        ours, peer = map(median, zip(*pairs, strict=True))
        row(
            f"median of {label}",
            f"{ours * 1e6:,.1f} µs",
            f"torch.utils.benchmark {peer * 1e6:,.1f} µs",
            f"{ours / peer - 1:+.0%}",
            "ours within 15%",
        )


def main() -> None:
    for side in (100, 1800):
        time_to_a_verdict(side)
        verdicts(side)
    agreement()


if __name__ == "__main__":
    main()
