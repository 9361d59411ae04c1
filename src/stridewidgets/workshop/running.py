"""Read notebooks, and run them side by side, each in a fresh kernel in its own folder."""

import atexit
import logging
import os
import re
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Semaphore
from typing import Any

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from .cells import cell_name, is_timed

AT_ONCE = min(os.cpu_count() or 1, 4)  # a lesson's kernel can take 1.5 GB
CELL_SECONDS = 600
KERNEL = "python3"
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def read(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise RuntimeError(f"{path} is not a notebook: {error}") from None
    return notebook


@contextmanager
def kernel_environment(**variables: str) -> Iterator[dict[str, str]]:
    """With an empty IPython profile, so that one author's start-up files shape no output."""
    with TemporaryDirectory() as profile:
        yield {**os.environ, "IPYTHONDIR": profile, **variables}


def own_sockets(folder: str) -> dict[str, str]:
    """A kernel manager's settings. Kernels that start together can pick one TCP port, and die."""
    files = {"transport": "ipc", "ip": str(Path(folder, "kernel"))}
    return files if os.name == "posix" else {}


def run_all(
    notebooks: Mapping[Path, NotebookNode], **variables: str
) -> Generator[tuple[Path, RuntimeError | None], None, None]:
    """Fill in the outputs, in place. Yield each path as it ends, with its error if it failed.

    `variables` are added to each kernel's environment. Leaving the loop early stops the rest.
    """
    turns = _Turns()
    clients = [_Client(path, notebook, turns) for path, notebook in notebooks.items()]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        running = {pool.submit(client.run, variables): client for client in clients}
        try:
            for done, future in enumerate(as_completed(running), 1):
                client, error = running[future], future.result()
                outcome = "failed after" if error else "ran in"
                progress = f"[{done}/{len(clients)}] {client.path.name}"
                print(f"{progress} {outcome} {client.seconds:.0f} s", flush=True)
                with turns.take():  # the caller's work would disturb a timing too
                    yield client.path, error
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for client in clients:
                client.stop()


def run(notebook: NotebookNode, folder: Path) -> None:
    """Run one notebook in silence, and raise its error."""
    if error := _Client(folder / "notebook", notebook, _Turns()).run({}):
        raise error


class _Turns:
    """Shares the machine. Ordinary work takes one seat, and a timing takes them all."""

    def __init__(self) -> None:
        self._door, self._seats = Lock(), Semaphore(AT_ONCE)

    @contextmanager
    def take(self, alone: bool = False) -> Iterator[None]:
        with ExitStack() as seats:
            with self._door:
                for _ in range(AT_ONCE if alone else 1):
                    seats.enter_context(self._seats)
            yield


class _Client(NotebookClient):
    def __init__(self, path: Path, notebook: NotebookNode, turns: _Turns) -> None:
        super().__init__(
            notebook,
            kernel_name=KERNEL,
            timeout=CELL_SECONDS,
            record_timing=False,
            coalesce_streams=True,
            extra_arguments=["--log-level=CRITICAL"],
            log=logging.Logger("kernel", logging.CRITICAL),  # what it would log, it also raises
        )
        self.path, self.seconds = path, 0.0
        self._turns, self._turn, self._stopped = turns, ExitStack(), False

    def run(self, variables: dict[str, str]) -> RuntimeError | None:
        started = time.perf_counter()
        try:
            with self._turn, kernel_environment(**variables) as environment:
                self._turn.enter_context(self._turns.take())
                self.km = AsyncKernelManager(
                    kernel_name=KERNEL, log=self.log, **own_sockets(environment["IPYTHONDIR"])
                )
                self.execute(cwd=self.path.parent, env=environment)
        except RuntimeError as error:
            return RuntimeError(f"{self.path.name}: {error}")
        finally:
            self.seconds = time.perf_counter() - started
            # nbclient leaves this behind if the kernel ends as it starts, and it fails at exit.
            atexit.unregister(self._cleanup_kernel)
            # Told not to store this, nbclient fails on ipywidgets.interact.
            self.nb.metadata.pop("widgets", None)
        return None

    def stop(self) -> None:
        """Called from another thread."""
        self._stopped = True
        if process := getattr(getattr(self.km, "provisioner", None), "process", None):
            process.kill()

    async def async_execute_cell(
        self, cell: NotebookNode, cell_index: int, *args: Any, **kwargs: Any
    ) -> NotebookNode:
        self._turn.close()
        self._turn.enter_context(self._turns.take(alone=is_timed(cell)))
        if self._stopped:
            raise RuntimeError("stopped")
        try:
            return await super().async_execute_cell(cell, cell_index, *args, **kwargs)
        except CellExecutionError as error:
            frames = [line for output in cell.outputs for line in output.get("traceback", ())]
            problem = "\n".join([f"raised {error.ename}", *frames])
        except CellTimeoutError:
            problem = f"took over {CELL_SECONDS} s"
        except DeadKernelError:
            problem = "killed the kernel"
        raise RuntimeError(f"{cell_name(self.nb, cell_index)} {COLOUR.sub('', problem)}")
