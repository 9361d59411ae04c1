"""What importing the package costs, and how long each command takes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from .table import row

IMPORT = """
import time
start = time.perf_counter()
import torch
middle = time.perf_counter()
import stridewidgets as sw
{use}
print(time.perf_counter() - middle, middle - start)
"""
QUIET_SERVER = ["--no-browser", "--port=0"]


def import_seconds(use: str) -> tuple[float, float]:
    """Ours and torch's, each the median over fresh interpreters."""
    command = [sys.executable, "-c", IMPORT.format(use=use)]
    runs = [[*map(float, subprocess.check_output(command).split())] for _ in range(5)]
    ours, torchs = map(median, zip(*runs, strict=True))
    return ours, torchs


def command_seconds(arguments: list[str], until: str | None = None) -> float:
    """Time `python -m ...` in an empty folder, to its end or to a line that holds `until`."""
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=folder,
            env={**os.environ, "JUPYTER_RUNTIME_DIR": folder},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            ready = any(until and until in line for line in process.stdout)
            seconds = time.perf_counter() - start
            if ready:
                process.terminate()
            process.communicate()
    if not ready and (until or process.returncode):
        raise RuntimeError(f"{arguments} ended with status {process.returncode}")
    return seconds


def typical(arguments: list[str], until: str | None = None) -> float:
    return median(command_seconds(arguments, until) for _ in range(3))


def main() -> None:
    for what, use, target in (
        ("`import stridewidgets`", "", "at most 10%"),
        ("the same, and loading `sw.explain`", "sw.explain", ""),
        ("the same, and loading `sw.walk` outside Jupyter", "sw.walk", ""),
    ):
        ours, peer = import_seconds(use)
        times = f"{ours * 1e3:.1f} ms | `import torch`: {peer * 1e3:.0f} ms"
        row(what, times, f"{ours / peer:.2%}", target)

    ours = typical(["stridewidgets", "lab", *QUIET_SERVER], "is running at")
    peer = typical(["jupyterlab", "--allow-root", *QUIET_SERVER], "is running at")
    times = f"{ours:.2f} s | `jupyter lab`: {peer:.2f} s"
    row("`stridewidgets lab`, until it serves", times, f"{ours / peer:.2f}×")
    for command in ("--help", "copy", "doctor"):
        row(f"`stridewidgets {command}`", f"{typical(['stridewidgets', command]):.2f} s")
    seconds = command_seconds(["stridewidgets", "export", "site"])
    row("`stridewidgets export`, which runs every lesson", f"{seconds:.0f} s")
    seconds = command_seconds(["stridewidgets", "check", str(Path("notebooks").resolve())])
    row("`stridewidgets check` of the course", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
