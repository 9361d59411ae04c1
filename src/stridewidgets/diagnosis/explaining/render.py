"""An explanation's rows as plain text and as HTML."""

from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

from ...core.layout import Layout
from ...core.text import marked_up, safe

_COLUMNS = 88
_LONGEST_LABEL = 40
# Tints, and no text colour, so that it follows any theme with no stylesheet. An untrusted
# notebook keeps only plain inline styles.
_GOOD, _BAD, _PLAIN = "rgba(46,158,102,0.25)", "rgba(230,100,40,0.25)", "rgba(128,138,160,0.2)"
_TINTS = {"view": _GOOD, "fix": _GOOD, "copy": _BAD, "error": _BAD, "hazard": _BAD}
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
            body.append(f"{beside:{width}}  {_numbers(row.layout)}")
        indent = "  " * bool(body)
        for line in row.words.splitlines():
            body += wrap(
                line,
                _COLUMNS - 8,
                initial_indent=indent,
                subsequent_indent=indent,
                break_on_hyphens=False,
                break_long_words=False,
            )
        lines += [f"{row.tag * (at == 0):7} {line}".rstrip() for at, line in enumerate(body)]
    return "\n".join(lines)


def as_html(rows: Sequence[Row]) -> str:
    parts = []
    for above, row in zip([*rows[:1], *rows], rows, strict=False):
        code = "\n".join(map(safe, row.code.splitlines()))
        code = f"<b>{code}</b>" if row.tag and code else code
        first = [code, *(_numbers(row.layout).split("  ") if row.layout else ())]
        line = " ".join(f'<code style="{_CODE}">{part}</code>' for part in first if part)
        lines = [line] * bool(line) + [marked_up(words) for words in row.words.splitlines()]
        tint = _TINTS.get(row.tag, _PLAIN)
        pill = f'<span style="background-color:{tint};padding:1px 7px;border-radius:9px">'
        rule = "border-top:1px solid rgba(128,138,160,0.4);padding-top:6px;margin-top:6px;"
        parts.append(
            f'<div style="{rule * (row.is_step != above.is_step)}margin-bottom:4px">'
            f'<div style="float:left">{row.tag and f"{pill}{row.tag}</span>"}</div>'
            f'<div style="margin-left:4.9em">{"<br>".join(lines)}</div></div>'
        )
    return (
        '<div class="sw-explanation tex2jax_ignore mathjax_ignore" '
        f'style="max-width:56em;line-height:1.55;overflow-wrap:anywhere">{"".join(parts)}</div>'
    )


def _numbers(layout: Layout) -> str:
    return str(layout).removesuffix("  offset 0")
