"""Read a notebook, and run it in a fresh kernel."""

import logging
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError
from nbformat import NotebookNode

_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def read(path: Path) -> NotebookNode:
    try:
        notebook: NotebookNode = nbformat.read(path, as_version=4)
    except (ValueError, nbformat.ValidationError) as error:
        raise RuntimeError(f"{path} is not a notebook: {error}") from None
    return notebook


def run(notebook: NotebookNode, **variables: str) -> None:
    """Fill in the outputs, in place. `variables` are added to the kernel's environment.

    Raises RuntimeError if the kernel dies, or a cell fails without the tag `raises-exception`.
    """
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=600,
        store_widget_state=False,
        record_timing=False,
        coalesce_streams=True,
        extra_arguments=["--log-level=ERROR"],
        log=logging.Logger("kernel", logging.CRITICAL),  # what it would log, it also raises
    )
    with TemporaryDirectory() as scratch:  # for any file that a lesson writes
        try:
            client.execute(cwd=scratch, env={**os.environ, **variables})
        except (CellExecutionError, CellTimeoutError) as error:
            raise RuntimeError(_COLOUR.sub("", str(error))) from None
