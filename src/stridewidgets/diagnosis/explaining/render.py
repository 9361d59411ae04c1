"""An explanation's rows as plain text and as HTML."""

from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

from ...core.layout import Layout
from ...core.text import marked_up, safe
from ...pictures.palette import TINTS

_COLUMNS = 88
_LONGEST_LABEL = 40
_MOODS = {"view": "good", "fix": "good", "copy": "warn", "error": "warn", "hazard": "warn"}
_RULE = f"border-top:1px solid {TINTS['rule']};padding-top:6px;margin-top:6px;"
_CODE = "background:none;color:inherit;padding:0 1em 0 0;white-space:pre-wrap;display:inline-block"


class Row(NamedTuple):
    """A tag in the margin, then any of: some code, its layout, and words."""

    tag: str
    words: str = ""
    code: str = ""
    layout: Layout | None = None
    is_step: bool = False  # the steps are set off from the sentences round them


def as_text(rows: Sequence[Row]) -> str:
    labels = [len(row.code) for row in rows if row.layout and len(row.code) <= _LONGEST_LABEL]
    width, lines = max(labels, default=0), []
    for row in rows:
        body = row.code.splitlines()
        if row.layout:
            beside = body.pop() if len(row.code) <= width else ""
            body.append(f"{beside:{width}}  {'  '.join(_numbers(row.layout))}")
        indent = "  " if body else ""
        for line in row.words.splitlines():
            body += wrap(
                line,
                _COLUMNS - 8,
                initial_indent=indent,
                subsequent_indent=indent,
                break_on_hyphens=False,
                break_long_words=False,
            )
        lines += [f"{'' if at else row.tag:7} {line}".rstrip() for at, line in enumerate(body)]
    return "\n".join(lines)


def as_html(rows: Sequence[Row]) -> str:
    parts = []
    for above, row in zip([*rows[:1], *rows], rows, strict=False):
        code = "\n".join(map(safe, row.code.splitlines()))
        code = f"<b>{code}</b>" if row.tag and code else code
        first = [code, *(_numbers(row.layout) if row.layout else ())]
        line = " ".join(f'<code style="{_CODE}">{part}</code>' for part in first if part)
        lines = filter(None, [line, *map(marked_up, row.words.splitlines())])
        tint = TINTS[_MOODS.get(row.tag, "plain")]
        style = f"background-color:{tint};padding:1px 7px;border-radius:9px"
        pill = f'<span style="{style}">{row.tag}</span>' if row.tag else ""
        rule = "" if row.is_step == above.is_step else _RULE
        parts.append(
            f'<div style="{rule}margin-bottom:4px">'
            f'<div style="float:left">{pill}</div>'
            f'<div style="margin-left:4.9em">{"<br>".join(lines)}</div></div>'
        )
    return (
        '<div class="sw-explanation tex2jax_ignore mathjax_ignore" '
        f'style="max-width:56em;line-height:1.55;overflow-wrap:anywhere">{"".join(parts)}</div>'
    )


def _numbers(layout: Layout) -> list[str]:
    numbers = [f"shape {layout.shape}", f"strides {layout.strides}"]
    return [*numbers, f"offset {layout.offset}"] if layout.offset else numbers
