"""A pytest plug-in: strict nbval, set up to see what Jupyter showed, and to say what differs."""

from functools import partial
from importlib import import_module
from os.path import commonprefix
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from ..cells import cell_name
from ..running import CELL_SECONDS, COLOUR, KERNEL, own_sockets
from .rules import is_compared

_SHARE_OF_TIME = r"(<|&lt;)?\d+% of the (device )?time"  # all that varies in a copy report
_DIFFERS = "Cell outputs differ"  # nbval's words


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--only-notebook", help="its name, which as a path could not hold brackets")


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    only = config.option.only_notebook
    return collection_path.name != only if only else None


def pytest_configure(config: pytest.Config) -> None:
    config.option.nbval = True
    config.option.nbval_kernel_name = KERNEL
    nbval: Any = import_module("nbval.kernel")
    scratch = TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    nbval.KernelManager = partial(nbval.KernelManager, **own_sockets(scratch.name))


def pytest_itemcollected(item: Any) -> None:
    if item.path.suffix == ".ipynb":
        item.options["check"] = is_compared(item.cell)
        item.parent.sanitize_patterns[_SHARE_OF_TIME] = "N% of the time"
        item.format_output_compare = partial(_note_difference, item)
        item.repr_failure = partial(_describe, item)


def pytest_runtest_call(item: Any) -> None:
    if item.path.suffix == ".ipynb":
        item.parent.kernel.execute_cell_input = partial(_execute, item.parent.kernel)


def _execute(kernel: Any, source: str, allow_stdin: bool) -> str:
    """nbval's own keeps no history, so "cell [3]" and a closing `;` would act unlike Jupyter's.

    It also waits out the whole time limit for a kernel that has died.
    """
    request: str = kernel.kc.execute(source, allow_stdin=allow_stdin, stop_on_error=False)
    for _ in range(CELL_SECONDS):
        if kernel.kc.shell_channel.socket.poll(1000):
            return request
        if not kernel.is_alive():
            raise RuntimeError("killed the kernel")
    raise RuntimeError(f"took over {CELL_SECONDS} s")


def _note_difference(item: Any, kind: str, stored: object, now: object) -> None:
    """Only where the two part: pytest's full comparison of two pictures can take minutes."""
    both = [str(stored), str(now)]
    start = max(len(commonprefix(both)) - 40, 0)
    dots = "..." if start else ""
    old, new = (f"{dots}{text[start : start + 120]!r}" for text in both)
    item.comparison_traceback += [f"{kind} stored: {old}", f"{kind} now:    {new}"]


def _describe(item: Any, failure: pytest.ExceptionInfo[BaseException]) -> str:
    notebook, error = item.parent.nb, failure.value
    index = next(index for index, cell in enumerate(notebook.cells) if cell is item.cell)
    problem, details = str(error), getattr(error, "inner_traceback", None) or ""
    if problem == _DIFFERS:
        problem, details = "gives other outputs than the stored ones", details[:2000]
    else:
        item.session.shouldfail = "later cells would fail because this one did"
        if details:
            problem = f"raised {item.test_outputs[-1].ename}"
    return COLOUR.sub("", f"{cell_name(notebook, index)} {problem}\n{details.strip()}").strip()
