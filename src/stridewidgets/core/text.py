"""Anyone's words as plain text and as HTML."""

import re
from collections.abc import Sequence
from html import escape

_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def safe(words: str) -> str:
    """Anyone's text, made to stay text in SVG and HTML."""
    return words if words.isalnum() else escape(_NOT_XML.sub(" ", words))


def marked_up(words: str) -> str:
    """A sentence as HTML, with what is in backticks as code."""
    return re.sub("`(.+?)`", r"<code>\1</code>", safe(words))


def clipped(code: str, longest: int) -> str:
    """Long code loses its start, since its last call says what it does."""
    return code if len(code) <= longest else f"...{code[3 - longest :]}"


def last_link(code: str, earlier: str) -> str:
    """Of a chain of calls, what follows the `earlier` part. Any other code stays whole."""
    is_chain = earlier and code.startswith((f"{earlier}.", f"{earlier}["))
    return code.removeprefix(earlier) if is_chain else code


def aligned(rows: Sequence[Sequence[str]], left: int = 1, gap: int = 3) -> list[str]:
    """A table as lines: the first `left` columns to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if at < left else str.rjust for at in range(len(widths))]
    return [
        (" " * gap).join(pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)).rstrip()
        for row in rows
    ]
