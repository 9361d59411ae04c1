"""Set a report's summary as text for a terminal, or as HTML that reflows for a notebook."""

from collections.abc import Iterable
from typing import NamedTuple

from ...core.text import aligned, safe
from ...pictures.palette import EDGES

_RULE = f"border-top:1px solid {EDGES['plain']};margin-top:4px;padding-top:4px"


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
    parts = []
    for section in sections:
        parts.append(_block(f"<b>{safe(section.title)}</b>", "margin-top:12px"))
        for group in section.groups:
            parts.append(_block("<br>".join(map(_source_html, group.sources)), _RULE))
            parts += map(_entry_html, group.entries)
        if section.rest:
            parts.append(_block(safe(section.rest), _RULE))
    parts.append(_block(safe(footnote), _RULE))
    style = "font-size:13px;line-height:1.45;max-width:64em;overflow-wrap:anywhere"
    return "\n".join([f'<div class="mathjax_ignore" style="{style}">', *parts, "</div>"])


def _block(content: str, style: str) -> str:
    return f'<div style="{style}">{content}</div>'


def _source_html(source: Source | str) -> str:
    if isinstance(source, str):
        return safe(source)
    return safe(source.place) + (f": <code>{safe(source.text)}</code>" if source.text else "")


def _entry_html(entry: Entry) -> str:
    facts = safe(", ".join(filter(None, [entry.facts, entry.share])))
    lines = [f"<b>{entry.size}, {safe(entry.operation)}</b>, {facts}"]
    lines += map(_source_html, entry.details)
    return _block("<br>".join(lines), "margin:4px 0 6px 16px")
