"""The examples in the Markdown pages run, and links in pages and lessons lead somewhere."""

import doctest
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import mistune
import nbformat
import pytest
from bs4 import BeautifulSoup

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
LESSONS = sorted(ROOT.glob("notebooks/*.ipynb"))
WITH_EXAMPLES = [page for page in PAGES if ">>> " in page.read_text("utf-8")]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda path: path.name)
def test_examples_run(page):
    # A closing fence would count as expected output.
    text = re.sub(r"(?m)^ *```.*$", "", page.read_text("utf-8"))
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, page.name, page, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(
        test, out=report.append
    )
    assert not result.failed, "".join(report)


@cache
def rendered(path):
    if path.suffix == ".ipynb":
        cells = nbformat.read(path, as_version=4).cells
        text = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    else:
        text = path.read_text("utf-8")
    return BeautifulSoup(mistune.html(text), "html.parser")


def anchors(path):
    """As Jupyter makes them for a notebook, and as GitHub does for a page."""
    headings = [heading.get_text() for heading in rendered(path).select("h1, h2, h3, h4, h5, h6")]
    if path.suffix == ".md":
        headings = [re.sub(r"[^\w\- ]", "", heading.lower()) for heading in headings]
    return {heading.replace(" ", "-") for heading in headings}


def broken_links(path):
    for tag in rendered(path).select("a[href], img[src]"):
        address = tag.get("href", tag.get("src"))
        link = urlsplit(address)
        if link.scheme:
            continue
        target = path.parent / unquote(link.path) if link.path else path
        # Learners get the lessons without the rest of the repository.
        leaves_course = path.suffix == ".ipynb" and target not in path.parent.glob("*.ipynb")
        heading = unquote(link.fragment) if target.suffix in (".md", ".ipynb") else ""
        if leaves_course or not target.exists() or (heading and heading not in anchors(target)):
            yield address


@pytest.mark.parametrize("path", PAGES + LESSONS, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    assert list(broken_links(path)) == []


def test_planted_broken_links_are_found(tmp_path):
    prose = "# Two `runs`\n[a](#Two-runs) [b](#two-runs) [c](page.md) [d](gone.ipynb)"
    lesson, page = tmp_path / "lesson.ipynb", tmp_path / "page.md"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(prose)]), lesson)
    page.write_text("# Why, then?\n[a](#why-then) [b](lesson.ipynb#Two-runs) [c](#no) ![d](no.png)")
    assert list(broken_links(lesson)) == ["#two-runs", "page.md", "gone.ipynb"]
    assert list(broken_links(page)) == ["#no", "no.png"]
