"""Run the lessons, and write a page for each."""

from pathlib import Path

from .. import course
from ..running import read, run_all
from .folder import INDEX, claim, publish
from .lesson import Lesson, page_name
from .page import render


def export(source: Path, folder: Path, install: str | None = None) -> None:
    """Write the site, or leave `folder` as it was. `install` is what a reader gives to pip."""
    paths = course.lessons(source)
    if not paths:
        raise FileNotFoundError(f"{source} holds no lessons, which have names like {course.START}")
    notebooks = {path: read(path) for path in paths}
    claim(folder, [INDEX, *map(page_name, paths)])
    for _, error in run_all(notebooks, STRIDEWIDGETS_STANDALONE="1"):
        if error:
            raise RuntimeError(f"no page was written, since a lesson failed.\n{error}")

    lessons = [Lesson(path, notebook) for path, notebook in notebooks.items()]
    pages = {page_name(lesson.path): render(lesson, lessons, install) for lesson in lessons}
    pages[INDEX] = pages[page_name(paths[0])]
    for page in publish(folder, pages):
        print(f"Removed {page}, whose lesson has gone.")
    print(f"Open {(folder / INDEX).resolve().as_uri()}")
