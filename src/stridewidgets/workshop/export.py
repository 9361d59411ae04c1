"""Write lessons as linked web pages that need no network and no kernel."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

from nbconvert import HTMLExporter
from nbformat import NotebookNode

from . import course
from .running import read, run
from .saving import WIDGET_VIEW

_MARK = '<meta content="stridewidgets" name="generator"/>'  # as nbconvert writes it
_TEMPLATE = Path(__file__).with_name("page.html.j2")


def export(source: Path, folder: Path) -> None:
    """Run each lesson in `source` and write its page, the first one also as index.html."""
    lessons = course.lessons(source)
    if not lessons:
        raise FileNotFoundError(f"{source} holds no lessons, which have names like {course.START}")
    pages = [folder / f"{lesson.stem}.html" for lesson in lessons]
    index = folder / "index.html"
    for page in (index, *pages):
        if page.exists() and _MARK.encode() not in page.read_bytes():
            raise FileExistsError(f"{page} is not from an export; move it or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)

    notebooks = [read(lesson) for lesson in lessons]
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
            raise RuntimeError(f"{lesson.name} did not run. {error}") from None
        facts = {"contents": contents, "number": number, "widget_view": WIDGET_VIEW}
        html, _ = exporter.from_notebook_node(notebook, facts)
        html = _link_pages(html, {lesson.stem for lesson in lessons})
        for path in (page, index) if number == 0 else (page,):
            path.write_text(html, encoding="utf-8")
        print(page, flush=True)
    print(f"Open {index.resolve().as_uri()}")


def _title(notebook: NotebookNode) -> str:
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
