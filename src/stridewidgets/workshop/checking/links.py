"""Find links and images, in a notebook or a Markdown page, that lead nowhere."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import mistune
from bs4 import BeautifulSoup

from ..running import read


def broken_links(markdown: str, path: Path) -> Iterator[str]:
    """`markdown` is part of the file at `path`. Addresses on the web are not tried."""
    for tag in _rendered(markdown).select("a[href], img[src]"):
        address = str(tag.get("href", tag.get("src")))
        link = urlsplit(address)
        if link.scheme or link.netloc:
            continue
        target = path.parent / unquote(link.path) if link.path else path
        heading = unquote(link.fragment) if target.suffix in (".md", ".ipynb") else ""
        if not target.exists() or (heading and heading not in _anchors(target)):
            yield address


def _anchors(path: Path) -> set[str]:
    """As Jupyter makes them for a notebook, and as GitHub does for a page."""
    if path.suffix == ".md":
        page = _rendered(path.read_text("utf-8"))
    else:
        try:
            cells = read(path).cells
        except RuntimeError:  # not a notebook
            return set()
        page = _rendered("\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown"))
    headings = [heading.get_text() for heading in page.select("h1, h2, h3, h4, h5, h6")]
    if path.suffix == ".md":
        headings = [re.sub(r"[^\w\- ]", "", heading.lower()) for heading in headings]
    written = {str(tag["id"]) for tag in page.select("[id]")}
    return written | {heading.replace(" ", "-") for heading in headings}


def _rendered(markdown: str) -> BeautifulSoup:
    return BeautifulSoup(str(mistune.html(markdown)), "html.parser")
