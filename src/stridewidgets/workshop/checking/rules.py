"""What a stored notebook must be, beyond what nbval compares."""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from ...core.outputs import PNG, SVG, WIDGET_VIEW
from ..cells import cell_name, has_code, is_timed, shows_a_timing, texts
from .links import broken_links

_IGNORE = "nbval-ignore-output"
_MACHINE_PATH = re.compile(r"(?<![\w.])/(home|Users|root|tmp|work|opt|var|usr)/|site-packages|C:\\")
_ASKS_THE_MACHINE = re.compile(r"device|version|cuda|platform")
_CAPTURES_OUTPUT = re.compile(r"interactive\(|.*\bOutput\(")  # nbval would see what it captures


def is_compared(cell: NotebookNode) -> bool:
    """Whether the cell must give its stored outputs again."""
    ignored = _IGNORE in cell.metadata.get("tags", ())
    return not (ignored or shows_a_timing(cell) or any(map(_CAPTURES_OUTPUT.match, texts(cell))))


def faults(path: Path, notebook: NotebookNode) -> Iterator[str]:
    """One line for each, naming the notebook and the cell."""
    try:
        nbformat.validate(notebook)
    except nbformat.ValidationError as error:
        yield f"{path.name}: not a valid notebook: {error.message}"
        return
    if "widgets" in notebook.metadata:
        yield f"{path.name}: holds saved widget state"
    code = filter(has_code, notebook.cells)
    unrun = next((cell for n, cell in enumerate(code, 1) if cell.execution_count != n), None)
    for index, cell in enumerate(notebook.cells):
        found = ["was not run, or was run out of order"] if cell is unrun else []
        if cell.cell_type == "markdown":
            found += _prose_faults(path, cell)
        elif cell.cell_type == "code":
            found += _code_faults(cell)
        yield from (f"{path.name}: {cell_name(notebook, index)} {fault}" for fault in found)


def _prose_faults(path: Path, cell: NotebookNode) -> Iterator[str]:
    if re.search(r"\$.+\$", re.sub(r"(?s)(`+).+?\1|\\\$", "", cell.source)):
        yield "has LaTeX, which an exported page cannot draw"
    for address in broken_links(cell.source, path):
        yield f"has a broken link: {address}"


def _code_faults(cell: NotebookNode) -> Iterator[str]:
    tags = set(cell.metadata.get("tags", ()))
    raised = any(output.output_type == "error" for output in cell.outputs)
    if raised and "raises-exception" not in tags:
        yield "stores an error, without the tag raises-exception"
    if "raises-exception" in tags and cell.execution_count and not raised:
        yield "has the tag raises-exception, and raised nothing"
    if _IGNORE in tags and not (is_timed(cell) or _ASKS_THE_MACHINE.search(cell.source)):
        yield f"has the tag {_IGNORE}, but times nothing and names no device or version"
    hidden = any(re.match("nbval-|skip-execution", tag) for tag in tags - {_IGNORE})
    if hidden or re.search("NBVAL_|PYTEST_VALIDATE_", cell.source):
        yield "is hidden from nbval, by a tag or a comment"
    yield from dict.fromkeys(fault for output in cell.outputs for fault in _output_faults(output))


def _output_faults(output: NotebookNode) -> Iterator[str]:
    data = output.get("data", {})
    parts = [output.get("text", ""), output.get("evalue", ""), *output.get("traceback", ())]
    parts += [value for kind, value in data.items() if kind.startswith("text/") or kind == SVG]
    words = re.sub(r"base64,[\w+/=]+", "", " ".join(parts))
    if WIDGET_VIEW in data:
        yield "stores a widget view, which reopens as 'model not found'"
    if (SVG in data and PNG not in data) or "<svg" in data.get("text/html", ""):
        yield "stores a picture that an untrusted notebook hides"
    if output.get("name") == "stderr":
        yield f"prints a warning: {output.text.strip()[:200]}"
    if _MACHINE_PATH.search(words):
        yield "prints a path of one machine"
    if " at 0x" in words:
        yield "prints a memory address"
