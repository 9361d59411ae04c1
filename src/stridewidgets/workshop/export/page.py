"""One lesson as a whole page."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString
from jinja2 import Environment, PackageLoader, StrictUndefined
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer, TextLexer

from .embedding import embed, local_file
from .lesson import Lesson, error_index
from .markup import cell_html

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def render(lesson: Lesson, lessons: Sequence[Lesson], install: str | None) -> str:
    body = BeautifulSoup("", "html.parser")
    for cell in lesson.cells:
        # Parsed one by one, so that a tag left open ends with its cell, as it does in Jupyter.
        html = BeautifulSoup(cell_html(cell), "html.parser")
        embed(html, cell.get("attachments", {}), lesson.path)
        body.append(html)
    _drop_repeats(body)
    _colour_code(body)
    _name_headings(body)
    _curl_quotes(body)
    _link_pages(body, lesson.path, {other.path.name: other.address for other in lessons})
    _mend_tables(body)
    at = lessons.index(lesson)
    if not at:
        _make_front_page(body)
    return _TEMPLATES.get_template("page.html.j2").render(
        lesson=lesson,
        lessons=lessons,
        previous=lessons[at - 1] if at else None,
        following=lessons[at + 1] if at + 1 < len(lessons) else None,
        sections=[(h["id"], h.get_text()) for h in body.select(".prose h2")],
        has_finder=lessons[0].has_error_index,
        has_title=bool(body.h1),
        body=str(body),
        install=install,
    )


def _make_front_page(body: Tag) -> None:
    """Show an opening picture before its code, and put a box over the error index."""
    if (cell := body.select_one(".cell")) and cell.select("script, img"):
        cell.extend(cell.select(".source"))
    if index := error_index(body):
        finder = _TEMPLATES.get_template("finder.html").render()
        (index.parent or index).insert_before(BeautifulSoup(finder, "html.parser"))


def _drop_repeats(body: Tag) -> None:
    """Every widget brings its own copy of the styles and the code that widgets share."""
    seen = set()
    for element in body.select("style, script[data-shared]"):
        if (text := str(element)) in seen:
            element.decompose()
        seen.add(text)


def _colour_code(body: Tag) -> None:
    """Each block becomes a `div.highlight`, to which the page adds a copy button."""
    for block in body.select("pre:has(> code:only-child)"):
        lexer = PythonLexer() if block.select(".language-python") else TextLexer()
        html = highlight(block.get_text(), lexer, HtmlFormatter())
        block.replace_with(BeautifulSoup(html, "html.parser"))


def _mend_tables(body: Tag) -> None:
    for table in body.select(".prose table"):
        table.wrap(Tag(name="div", attrs={"class": "table"}))  # which scrolls on a phone
        for corner in table.select("th:empty"):
            corner.name = "td"  # a screen reader would announce a heading that says nothing


def _name_headings(body: Tag) -> None:
    """Give headings the anchors that Jupyter gives them. Links lead to the first of a name."""
    seen: Counter[str] = Counter()
    for heading in body.select(".prose :is(h1, h2, h3, h4, h5, h6):not([id])"):
        name = heading.get_text().replace(" ", "-") or "-"
        seen[name] += 1
        heading["id"] = name if seen[name] == 1 else f"{name}-{seen[name]}"


def _curled(words: str) -> str:
    return re.sub(r'(?<!\w)"([^"]+)"', r"“\1”", words)


_TEMPLATES.filters["curled"] = _curled


def _curl_quotes(body: Tag) -> None:
    for text in body.find_all(string=re.compile('"')):
        in_prose = text.find_parent(class_="prose") and type(text) is NavigableString
        if in_prose and not text.find_parent(["code", "pre"]):
            text.replace_with(_curled(text))


def _link_pages(body: Tag, lesson: Path, pages: dict[str, str]) -> None:
    """Point links between the lessons at their pages."""
    for link in body.select("a[href]"):
        address = str(link["href"])
        name = local_file(address)
        if name in pages:
            link["href"] = pages[name] + "".join(address.partition("#")[1:])
        elif name:
            print(f"{lesson.name} links to {name}, which is not exported.", file=sys.stderr)
