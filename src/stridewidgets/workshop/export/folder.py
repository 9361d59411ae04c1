"""The folder that holds a site. A page says in its own text that an export wrote it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from bs4 import BeautifulSoup

INDEX = "index.html"


def claim(folder: Path, names: Iterable[str]) -> None:
    """Make the folder, or raise if pages with these names would replace someone's files."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the pages")
    for page in (folder / name for name in names):
        if page.exists() and not _is_exported(page):
            raise FileExistsError(f"{page} is not from an export; move it or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)


def publish(folder: Path, pages: Mapping[str, str]) -> list[Path]:
    """Put these pages in the place of the earlier export. Returns the pages that were removed."""
    claim(folder, pages)
    # Nothing is replaced until everything is on the disk, which may fill up.
    with TemporaryDirectory(prefix=".exporting-", dir=folder) as staging:
        for name, html in pages.items():
            Path(staging, name).write_text(html, "utf-8", "replace")
        # Before the moves: a file system that ignores case may hold a new page under an old name.
        stale = [p for p in folder.glob("*.html") if p.name not in pages and _is_exported(p)]
        for page in stale:
            page.unlink()
        for name in pages:
            Path(staging, name).replace(folder / name)
    return sorted(stale)


def _is_exported(path: Path) -> bool:
    """Whether an export wrote this file. A copy of a page under another name is the user's."""
    if not path.is_file():
        return False
    page = BeautifulSoup(path.read_text("utf-8", "replace"), "html.parser")
    own_link = page.select_one("nav.contents a[aria-current][href]")
    if not own_link or not page.select_one("meta[name=generator][content=stridewidgets]"):
        return False
    return path.name in (INDEX, unquote(str(own_link["href"])))
