"""What nbval passes in silence."""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from stridewidgets.workshop.course import SOURCE, START, lessons
from stridewidgets.workshop.saving import PNG, SVG, WIDGET_VIEW

MACHINE_PATH = re.compile(r"(?<![\w.])/(home|Users|root|tmp|work|opt|var|usr)/|site-packages|C:\\")
TIMES_OR_NAMES_A_DEVICE = re.compile(
    r"(compare|sweep|timing_panel|default_device|perf_counter)\(|timeit"
    r"|\.(medians|ratios|winner|verdict|device)\b|^device$",
    re.MULTILINE,
)


def faults(notebook):
    if "widgets" in notebook.metadata:
        yield "saved widget state"
    count = 0
    for cell in notebook.cells:
        count += cell.cell_type == "code"
        found = code_faults(cell, count) if cell.cell_type == "code" else prose_faults(cell)
        yield from (f"{fault}: {cell.source[:70]!r}" for fault in found)


def prose_faults(cell):
    if re.search(r"\$.+\$", re.sub(r"(?s)(`+).+?\1", "", cell.source)):
        yield "LaTeX, which an exported page cannot draw"


def code_faults(cell, count):
    tags = set(cell.metadata.get("tags", ()))
    if cell.execution_count != count:
        yield "not run, or run out of order"
    if ("raises-exception" in tags) != any(out.output_type == "error" for out in cell.outputs):
        yield "an error without the tag raises-exception, or the tag without an error"
    if "nbval-ignore-output" in tags and not TIMES_OR_NAMES_A_DEVICE.search(cell.source):
        yield "output is ignored, though nothing is timed"
    if "NBVAL_" in cell.source or any(re.match("nbval-(?!ignore-output)|skip", t) for t in tags):
        yield "hidden from nbval"
    for output in cell.outputs:
        yield from output_faults(output)


def output_faults(output):
    data = output.get("data", {})
    words = [output.get("text", ""), output.get("evalue", ""), *output.get("traceback", ())]
    words = " ".join([*words, *(str(value) for kind, value in data.items() if kind != PNG)])
    if WIDGET_VIEW in data:
        yield "a widget view, which reopens as 'model not found'"
    if (SVG in data and PNG not in data) or "<svg" in data.get("text/html", ""):
        yield "a picture that an untrusted notebook hides"
    if output.get("name") == "stderr":
        yield "a warning"
    if MACHINE_PATH.search(words):
        yield "a path of one machine"
    if " at 0x" in words:
        yield "a memory address"


@pytest.mark.parametrize("path", lessons(), ids=lambda path: path.stem)
def test_lesson_is_stored_well(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert list(faults(notebook)) == []
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    assert any(PNG in output.get("data", {}) for output in outputs), "no picture at all"


def test_course_is_whole_and_small():
    assert lessons()[0].name == START
    assert [int(path.name[:2]) for path in lessons()] == list(range(len(lessons())))
    # A learner's copy holds the lessons and nothing else.
    assert sorted(path for path in SOURCE.iterdir() if path.name[0] != ".") == lessons()
    assert sum(path.stat().st_size for path in lessons()) < 10_000_000


def ran(source="x", *outputs, tags=()):
    return new_code_cell(source, execution_count=1, outputs=[*outputs], metadata={"tags": [*tags]})


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        (new_code_cell("x"), "not run"),
        (ran(tags=["raises-exception"]), "tag without an error"),
        (ran("x.stride()", tags=["nbval-ignore-output"]), "nothing is timed"),
        (ran(tags=["nbval-skip"]), "hidden from nbval"),
        (ran("# NBVAL_IGNORE_OUTPUT"), "hidden from nbval"),
        (ran("x", new_output("display_data", {WIDGET_VIEW: {}})), "widget view"),
        (ran("x", new_output("display_data", {SVG: "<svg/>"})), "untrusted"),
        (ran("x", new_output("display_data", {"text/html": "<svg/>"})), "untrusted"),
        (ran("x", new_output("stream", name="stderr", text="careful")), "warning"),
        (ran("x", new_output("stream", text="in /home/ada/model.py")), "path"),
        (ran("x", new_output("stream", text="<Walk object at 0x7f00>")), "address"),
        (new_markdown_cell("the sum $i s_0 + j s_1$"), "LaTeX"),
    ],
)
def test_planted_fault_is_found(cell, fault):
    (found,) = faults(new_notebook(cells=[cell]))
    assert fault in found
