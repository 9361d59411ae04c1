"""Set a report's summary as text for a terminal, or as a table for a notebook."""

from collections.abc import Iterable
from typing import NamedTuple

from ...core.text import aligned, safe

_CELL = "text-align:left;vertical-align:top;padding:3px 8px;max-width:none"
_RULE = "border-top:1px solid #8b93a3"


class Source(NamedTuple):
    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.text else self.place


class Entry(NamedTuple):
    """One operation of one line."""

    size: str
    share: str
    operation: str
    facts: str
    details: list[Source | str]


class Group(NamedTuple):
    sources: list[Source]
    entries: list[Entry]


class Section(NamedTuple):
    title: str
    groups: list[Group]
    rest: str  # what was left out for brevity


def as_text(sections: Iterable[Section], footnote: str) -> str:
    lines = []
    for section in sections:
        lines.append(section.title)
        for group in section.groups:
            lines += [f"  {source}" for source in group.sources]
            rows = []
            for entry in group.entries:
                summary = ", ".join(filter(None, [entry.operation, entry.facts, entry.share]))
                rows += [(entry.size, summary), *(("", str(detail)) for detail in entry.details)]
            lines += [f"    {row}" for row in aligned(rows, left=2, gap=2)]
        lines += [f"  {section.rest}", ""] if section.rest else [""]
    return "\n".join([*lines, footnote])


def as_html(sections: Iterable[Section], footnote: str) -> str:
    rows = []
    for section in sections:
        rows.append(_wide_row("th", safe(section.title), "padding-top:12px"))
        for group in section.groups:
            rows.append(_wide_row("td", "<br>".join(map(_source_html, group.sources)), _RULE))
            rows += map(_entry_html, group.entries)
        if section.rest:
            rows.append(_wide_row("td", safe(section.rest), _RULE))
    rows.append(_wide_row("td", safe(footnote), _RULE))
    table = '<table class="mathjax_ignore" style="margin-left:0;table-layout:auto">'
    return "\n".join([table, *rows, "</table>"])


def _wide_row(tag: str, content: str, style: str) -> str:
    cell = f'<{tag} colspan="2" style="{_CELL};{style}">{content}</{tag}>'
    return f'<tr style="background:none">{cell}</tr>'


def _source_html(source: Source | str) -> str:
    if isinstance(source, str):
        return safe(source)
    return safe(source.place) + (f": <code>{safe(source.text)}</code>" if source.text else "")


def _entry_html(entry: Entry) -> str:
    what = f"<b>{safe(entry.operation)}</b>, {safe(entry.facts)}"
    lines = [what, *map(_source_html, entry.details)]
    return (
        f'<tr style="background:none"><td style="{_CELL};text-align:right;white-space:nowrap">'
        f"<b>{entry.size}</b><br>{safe(entry.share)}</td>"
        f'<td style="{_CELL}">{"<br>".join(lines)}</td></tr>'
    )
