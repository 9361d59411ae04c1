"""What the site says about a lesson: its address, title, summary and notebook to download."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import nbformat
from bs4 import BeautifulSoup, Tag
from nbformat import NotebookNode

from .embedding import data_address
from .markup import cell_html

NOTEBOOK_ONLY = "notebook-only"


def page_name(path: Path) -> str:
    return f"{path.stem}.html"


def error_index(html: Tag) -> Tag | None:
    """The first table whose every row has a `message` and then a link."""
    for table in html.select(".prose table"):
        rows = table.select("tbody tr")
        if rows and all(row.select("td:first-child:has(code) ~ td a") for row in rows):
            return table
    return None


@dataclass
class Lesson:
    path: Path
    notebook: NotebookNode  # after it has run

    @property
    def address(self) -> str:
        return quote(page_name(self.path))

    @property
    def cells(self) -> list[NotebookNode]:
        """The cells that the page shows."""
        cells = self.notebook.cells
        return [cell for cell in cells if NOTEBOOK_ONLY not in cell.metadata.get("tags", ())]

    @property
    def title(self) -> str:
        return self._first("h1") or self.path.stem

    @property
    def description(self) -> str:
        return self._first("p") or self.title

    @property
    def download(self) -> str:
        """The notebook, ready to run, as an address. Its outputs would outweigh the page."""
        notebook = deepcopy(self.notebook)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
        return data_address("application/x-ipynb+json", nbformat.writes(notebook).encode())

    @property
    def has_error_index(self) -> bool:
        return error_index(self._prose) is not None

    def _first(self, tag: str) -> str:
        words = (" ".join(found.get_text().split()) for found in self._prose.select(tag))
        return next(filter(None, words), "")

    @cached_property
    def _prose(self) -> BeautifulSoup:
        cells = [cell for cell in self.cells if cell.cell_type == "markdown"]
        return BeautifulSoup("".join(map(cell_html, cells)), "html.parser")
