"""How to name a notebook's cell for its author, and whether it has to do with time."""

import re
from textwrap import shorten

from nbformat import NotebookNode

_DURATION = re.compile(r"\d ?(ns|[uµμ]s|ms)\b|\d\.\d+ s\b")
_READS_A_TIMING = re.compile(r"\.(medians|ratios|winner|verdict)\b|\bperf_counter\(")
_TAKES_A_TIMING = re.compile(r"\b(compare|sweep|timing_panel)\(|%time|\btimeit\b")


def has_code(cell: NotebookNode) -> bool:
    """A blank code cell is never run, and gets no number."""
    return cell.cell_type == "code" and bool(cell.source.strip())


def cell_name(notebook: NotebookNode, index: int) -> str:
    """Name a cell by the number that Run All gives it, and by how it begins."""
    cell = notebook.cells[index]
    number = sum(map(has_code, notebook.cells[: index + 1]))
    beginning = shorten(cell.source.strip().partition("\n")[0], 60, placeholder=" ...")
    if cell.cell_type == "code":
        return f"cell [{number}] ({beginning})"
    return f"the text {f'after cell [{number}]' if number else 'before cell [1]'} ({beginning})"


def texts(cell: NotebookNode) -> list[str]:
    """The plain text of each stored output."""
    return [
        output.get("text") or output.get("data", {}).get("text/plain", "")
        for output in cell.get("outputs", ())
    ]


def shows_a_timing(cell: NotebookNode) -> bool:
    """Then its output differs from run to run."""
    return any(map(_DURATION.search, texts(cell))) or bool(
        cell.get("outputs") and _READS_A_TIMING.search(cell.source)
    )


def is_timed(cell: NotebookNode) -> bool:
    """Then it needs the machine to itself."""
    patterns = (_TAKES_A_TIMING, _READS_A_TIMING)
    return has_code(cell) and (shows_a_timing(cell) or any(p.search(cell.source) for p in patterns))
