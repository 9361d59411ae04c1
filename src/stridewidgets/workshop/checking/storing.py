"""Run notebooks and store their outputs, in a form that shows pictures before anything is run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from ..course import write_whole
from ..running import KERNEL, read, run_all
from ..saving import freeze
from .rules import faults

# The same on every machine, so that storing again changes only what the cells print.
_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": KERNEL},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def store_all(paths: Sequence[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each notebook's faults. One that does not run is left as it was."""
    before, notebooks = {path: path.read_bytes() for path in paths}, {}
    for path in paths:
        try:
            notebooks[path] = read(path)
        except RuntimeError as unreadable:
            yield path, [str(unreadable)]
    for path, error in run_all(notebooks):
        if error:
            yield path, [f"{error}\nThe notebook was left as it was."]
        elif path.read_bytes() != before[path]:
            yield path, [f"{path.name}: edited while it ran, so it was not stored"]
        else:
            _tidy(notebooks[path])
            write_whole(path.resolve(), f"{nbformat.writes(notebooks[path])}\n".encode())
            yield path, list(faults(path, notebooks[path]))


def _tidy(notebook: NotebookNode) -> None:
    freeze(notebook)
    notebook.metadata.update(_METADATA)
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if output.output_type == "error":  # its frames would name this machine's folders
                output.traceback = [f"\x1b[31m{output.ename}\x1b[39m: {output.evalue}"]
