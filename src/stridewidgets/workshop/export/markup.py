"""One cell as HTML."""

import ast
from html import escape
from typing import Any

from mistune import HTMLRenderer, create_markdown
from nbformat import NotebookNode

from ...core.outputs import PNG, SVG, WIDGET_VIEW
from ..running import COLOUR
from .embedding import image_address

_IMAGES = (SVG, PNG, "image/jpeg", "image/gif")
_NEEDS_A_KERNEL = (
    '<p class="note">This is a widget that needs Python. '
    '<a href="#run-it">Run the notebook</a> to use it.</p>'
)
_MARKDOWN = create_markdown(
    renderer=HTMLRenderer(escape=False, allow_harmful_protocols=True),  # the author's own text
    plugins=["table", "strikethrough", "url"],
)


def cell_html(cell: NotebookNode) -> str:
    if cell.cell_type == "markdown":
        return _prose(cell.source)
    if cell.cell_type == "raw":
        kind = cell.metadata.get("raw_mimetype", "")
        return f'<div class="prose">{cell.source}</div>' if kind in ("", "text/html") else ""
    if not cell.source.strip():
        return ""
    outputs = filter(None, map(_output, cell.outputs))
    shown = "".join(f'<div class="output">{html}</div>' for html in outputs)
    if "sw-exercise" in shown and "<form" in shown and _only_blanks(cell.source):
        return f'<div class="cell">{shown}</div>'  # the form asks the same as the code
    code = f'<pre><code class="language-python">{escape(cell.source)}</code></pre>'
    if cell.metadata.get("jupyter", {}).get("source_hidden"):
        code = f"<details><summary>Show the code</summary>{code}</details>"
    source = f'<div class="source" data-number="{cell.execution_count}">{code}</div>'
    return f'<div class="cell">{source}{shown}</div>'


def _prose(markdown: str) -> str:
    return f'<div class="prose">{_MARKDOWN(markdown)}</div>'


def _only_blanks(source: str) -> bool:
    """Whether the cell is `answer = ...`, with nothing filled in, and a call that checks it."""
    try:
        *answers, _ = ast.parse(source).body
    except (SyntaxError, ValueError):
        return False
    return all(isinstance(line, ast.Assign) and "..." in ast.unparse(line) for line in answers)


def _output(output: NotebookNode) -> str:
    if output.output_type == "stream":
        return _text(output.text)
    if output.output_type == "error":
        # A traceback would publish the folders of the machine that made the page.
        return _text(f"{output.ename}: {output.evalue}", "error")
    note = _NEEDS_A_KERNEL if WIDGET_VIEW in output.data else ""
    return _richest(output.data, output.metadata) + note


def _richest(data: dict[str, Any], metadata: dict[str, Any]) -> str:
    words = data.get("text/plain", "")
    if "text/html" in data:
        return str(data["text/html"])
    if "text/markdown" in data:
        return _prose(data["text/markdown"])
    for kind in _IMAGES:
        if kind in data:
            width = metadata.get(kind, {}).get("width")
            size = f' width="{escape(str(width))}"' if width else ""
            address = escape(image_address(kind, data[kind]))
            return f'<img class="figure" src="{address}" alt="{escape(words)}"{size}>'
    return _text(data.get("text/latex", words))


def _text(words: str, kind: str = "text") -> str:
    # A progress bar redraws its line after a carriage return.
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in COLOUR.sub("", words).split("\n")]
    text = "\n".join(lines).rstrip()
    return f'<pre class="{kind}">{escape(text)}</pre>' if text else ""
