"""Read which exercises have passed from the outputs in saved notebooks."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.text import aligned, safe
from .exercise import Exercise
from .feedback import link

# Notebooks that are already saved hold nothing else to go by, so these two spellings are fixed.
_CHECK = re.compile(r"""exercise\(\s*(?:name\s*=\s*)?["']([\w-]+)["']\s*\)(\s*\.\s*\w+)?""")
_VERDICT = re.compile(r"^(Correct|Not yet|Not attempted yet)\b", re.MULTILINE)


@dataclass(frozen=True, repr=False)
class Progress:
    """`passed` holds the names of the exercises that have passed, and `next` the first other."""

    lessons: Mapping[int, Sequence[Exercise]]
    passed: frozenset[str]
    places: Mapping[str, str]  # for each exercise that was found, its notebook and heading
    unreadable: Sequence[str]

    @property
    def next(self) -> str | None:
        return next((each.name for each in self._all if each.name not in self.passed), None)

    @property
    def _all(self) -> list[Exercise]:
        return [each for lesson in self.lessons.values() for each in lesson]

    def __repr__(self) -> str:
        rows = [(*row, ", ".join(each.name for each in left)) for *row, left in self._rows()]
        table = aligned([("Lesson", "Passed", "Still to do"), *rows], left=3)
        return "\n".join([self._total(), *table, *self._notes(lambda words, _: words)])

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: str) -> str:
            return "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in cells)

        rows = [row("th", "Lesson", "Passed", "Still to do")] + [
            row(
                "td", lesson, score, ", ".join(self._linked(e.name, e.name) for e in left) or "done"
            )
            for lesson, score, left in self._rows()
        ]
        return (
            f'<div class="sw-progress"><p><b>{self._total()}</b></p>'
            '<table style="table-layout:auto">'
            f"<tr>{'</tr><tr>'.join(rows)}</tr></table>"
            f"<p>{'<br>'.join(self._notes(self._linked))}</p></div>"
        )

    def _total(self) -> str:
        return f"You have passed {len(self.passed)} of {len(self._all)} exercises."

    def _rows(self) -> Iterator[tuple[str, str, list[Exercise]]]:
        for number, lesson in self.lessons.items():
            left = [each for each in lesson if each.name not in self.passed]
            yield str(number), f"{len(lesson) - len(left)} of {len(lesson)}", left

    def _notes(self, show: Any) -> Iterator[str]:
        for number, _, left in self._rows():
            if left:
                name, difficulty = left[0].name, left[0].difficulty
                yield f"Next: {show(name, name)} ({difficulty}), in lesson {number}."
                yield "An answer counts once its notebook is saved."
                break
        else:
            yield "You have finished the course."
        if not self.places:
            yield "No notebook here has an exercise. Name the course's folder: progress(folder)."
        for name in self.unreadable:
            yield show(f"{name} could not be read as a notebook.", "")

    def _linked(self, words: str, name: str) -> str:
        return link(words, self.places[name]) if name in self.places else safe(words)


def read_progress(folder: Path, lessons: Mapping[int, Sequence[Exercise]]) -> Progress:
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder: name the one with your notebooks")
    names = {each.name for lesson in lessons.values() for each in lesson}
    passed, places, unreadable = set(), {}, []
    # A pass in any copy of a lesson counts. Links lead to the copy with the shortest name.
    for path in sorted(folder.glob("*.ipynb"), key=lambda path: (-len(path.name), path)):
        try:
            checks = [*_checks(json.loads(path.read_bytes())["cells"])]
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            unreadable.append(path.name)
            continue
        for name, heading, has_passed in checks:
            if name in names:
                places[name] = f"{path.name}#{heading}"
                if has_passed:
                    passed.add(name)
    return Progress(lessons, frozenset(passed), places, unreadable)


def _checks(cells: list[dict[str, Any]]) -> Iterator[tuple[str, str, bool]]:
    """Each exercise that a cell checks, the heading above it, and whether it passed."""
    heading = ""
    for cell in cells:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            prose = re.sub("```.*?```", "", source, flags=re.DOTALL)
            heading = [heading, *re.findall(r"^#+ +(.*\S)", prose, re.MULTILINE)][-1]
        elif cell["cell_type"] == "code":
            calls = _CHECK.findall(re.sub("#.*", "", source))
            names = [name for name, method in calls if not method or method.endswith("check")]
            outputs = cell["outputs"]
            texts = [
                each.get("text") or each.get("data", {}).get("text/plain", "") for each in outputs
            ]
            verdicts = _VERDICT.findall("\n".join(map("".join, texts)))
            for name in reversed(names):  # of several checks, a cell shows only the last
                yield name, heading.replace("`", ""), bool(verdicts) and verdicts.pop() == "Correct"
