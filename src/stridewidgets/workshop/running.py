"""Run a notebook in a fresh kernel."""

import os
from tempfile import TemporaryDirectory

from nbclient import NotebookClient
from nbformat import NotebookNode


def run(notebook: NotebookNode, **variables: str) -> None:
    """Fill in the outputs, in place. `variables` are added to the kernel's environment."""
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=600,
        store_widget_state=False,
        record_timing=False,
        coalesce_streams=True,
        extra_arguments=["--log-level=ERROR", "--HistoryManager.enabled=False"],
    )
    with TemporaryDirectory() as scratch:  # for any file that a lesson writes
        client.execute(cwd=scratch, env={**os.environ, **variables})
