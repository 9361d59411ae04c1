"""An exercise on a web page with no kernel: a form for a paper answer, and its help, folded."""

import json
from importlib.resources import files
from typing import Any

from ..core.text import marked_up, safe
from .definition import Definition
from .feedback import Feedback, link
from .paper import named
from .values import kind_of_answer, plain


def as_page(exercise: Definition, feedback: Feedback) -> str:
    """`feedback` is for the answer in the lesson's cell, which is usually still blank."""
    parts = [f"<style>{_read('page.css')}</style>"]
    if not feedback.is_blank:
        parts.append(feedback._repr_html_())
    elif exercise.difficulty:
        parts.append(f"<p>Difficulty: {exercise.difficulty}.</p>")
    if feedback.is_blank and not (callable(exercise.reference) or exercise.secret):
        parts += [_form(exercise), f"<script data-shared>{_read('page.js')}</script>"]
    for number, hint in enumerate(exercise.hints, 1):
        parts.append(_folded(f"Hint {number}", f"<p>{marked_up(hint)}</p>"))
    if not exercise.secret:
        code = "\n".join(map(safe, exercise.solution().splitlines()))
        parts.append(_folded("Solution", f'<pre><code class="language-python">{code}</code></pre>'))
    return f'<div class="sw-exercise">{"".join(parts)}</div>'


def _form(exercise: Definition) -> str:
    reference, rows = _fields(exercise.reference), []
    for key, value in reference.items():
        place = exercise.sections.get(key)
        review = (
            f'<span class="sw-review" hidden>See {link(named(place), place)}.</span>'
            if place
            else ""
        )
        rows.append(
            f'<div class="sw-field"><label><code>{safe(str(key))}</code><input type="text" '
            f'autocomplete="off" autocapitalize="off" spellcheck="false" '
            f'placeholder="{kind_of_answer(plain(value))}" data-answer="{safe(_typed(value))}">'
            f'</label><span class="sw-mark"></span>{review}</div>'
        )
    widest = max(len(str(key)) for key in reference)
    notes = []
    for wrong, note in exercise.mistakes:
        entries = json.dumps([_typed(_fields(wrong).get(key)) for key in reference])
        notes.append(f'<p hidden data-after="{safe(entries)}">{marked_up(note)}</p>')
    return (
        f'<form data-pass-mark="{exercise.pass_mark or ""}" style="--widest:{widest + 1}ch">'
        f"{''.join(rows)}<button>Check</button>"
        f'<div role="status"><p class="sw-score"></p>{"".join(notes)}'
        f'<p class="sw-why" hidden>{marked_up(exercise.why)}</p></div></form>'
    )


def _fields(answer: Any) -> dict[Any, Any]:
    return answer if isinstance(answer, dict) else {"answer": answer}


def _typed(value: Any) -> str:
    return str(plain(value))


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{title}</summary>{html}</details>"


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
