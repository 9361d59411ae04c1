"""Write lessons as linked web pages that need no network and no kernel."""

import re
import sys
from pathlib import Path
from urllib.parse import quote, unquote

import nbformat
from nbconvert import HTMLExporter

from . import course
from .running import run
from .saving import WIDGET_VIEW

_MARK = '<meta content="stridewidgets" name="generator"/>'  # as nbconvert writes it
_TEMPLATE = Path(__file__).with_name("page.html.j2")


def export(source: Path, folder: Path) -> bool:
    """Write a page for each lesson, the first also as index.html. False if a lesson fails."""
    lessons = course.lessons(source)
    if not lessons:
        raise FileNotFoundError(f"{source} holds no lessons, which have names like {course.START}")
    pages = [folder / f"{lesson.stem}.html" for lesson in lessons]
    index = folder / "index.html"
    for page in (index, *pages):
        if page.exists() and _MARK.encode() not in page.read_bytes():
            raise FileExistsError(f"{page} is not from an export; move it or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)

    notebooks = [nbformat.read(lesson, as_version=4) for lesson in lessons]
    contents = [
        {"address": quote(page.name), "title": _title(notebook) or page.stem}
        for page, notebook in zip(pages, notebooks, strict=True)
    ]
    exporter = HTMLExporter(
        template_file=_TEMPLATE.name, extra_template_paths=[str(_TEMPLATE.parent)]
    )
    for number, (lesson, notebook, page) in enumerate(zip(lessons, notebooks, pages, strict=True)):
        try:
            run(notebook, STRIDEWIDGETS_STANDALONE="1")
        except RuntimeError as error:
            print(f"{lesson.name} was not exported. {error}", file=sys.stderr)
            return False
        facts = {"contents": contents, "number": number, "widget_view": WIDGET_VIEW}
        html, _ = exporter.from_notebook_node(notebook, facts)
        html = _link_pages(html, {lesson.stem for lesson in lessons})
        for path in (page, index) if number == 0 else (page,):
            path.write_text(html, encoding="utf-8")
        print(page, flush=True)
    print(f"Open {index.resolve().as_uri()}")
    return True


def _title(notebook: nbformat.NotebookNode) -> str:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    heading = re.search(r"^# (.+)", prose, re.MULTILINE)
    return heading[1].replace("`", "") if heading else ""


def _link_pages(html: str, stems: set[str]) -> str:
    """Point links between the lessons at their pages."""
    return re.sub(
        r'(<a href="(?:\./)?([^"#/]+))\.ipynb(?=[#"])',
        lambda link: f"{link[1]}.html" if unquote(link[2]) in stems else link[0],
        html,
    )
