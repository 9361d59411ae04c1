"""Find the course, copy it for a learner, and bring their copy up to date."""

import json
import os
from hashlib import sha256
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

START = "00-start-here.ipynb"
FOLDER = "stridewidgets-course"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the notebooks inside the package. A checkout has them beside src/ and nowhere else.
SOURCE = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1]) / "notebooks"

_STAMP = "stridewidgets_edition"  # in a notebook's metadata


def lessons(folder: Path = SOURCE) -> list[Path]:
    """The notebooks whose names start with a digit, in order."""
    return sorted(folder.glob("[0-9]*.ipynb"))


def default_folder() -> Path:
    """The current folder if it is a learner's course. One stray lesson does not make it so."""
    here = [lesson.name for lesson in lessons() if Path(lesson.name).exists()]
    is_course = START in here or len(here) > 1 or Path.cwd().name == FOLDER
    return Path() if is_course else Path(FOLDER)


def copy_course(folder: Path, update: bool = False) -> str:
    """Copy the lessons that `folder` lacks, or with `update` has out of date. Say what was done."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the course")
    folder.mkdir(parents=True, exist_ok=True)
    copied, updated, outdated = 0, [], []
    for lesson in lessons():
        mine = folder / lesson.name
        if not os.path.lexists(mine):
            write_whole(mine, stamped(lesson))
            copied += 1
        elif _is_current(mine, lesson):
            continue
        elif update:
            kept = mine.rename(_free_name(mine))
            write_whole(mine, stamped(lesson))
            updated.append(f"Updated {mine.name}. Your own copy is now {kept.name}.")
        else:
            outdated.append(f"Out of date: {mine.name}")

    there = len(lessons()) - copied
    report = [f"Your course is in {folder.resolve()} ({copied} copied, {there} already there)."]
    if outdated:
        named = "" if folder == default_folder() else f' "{folder}"'
        advice = "To get the new versions, and keep your own copies beside them, run:"
        report += [*outdated, f"{advice}\n  stridewidgets copy --update{named}"]
    elif there and not updated:
        advice = "For a fresh copy of one, rename or delete yours and run this again."
        report.append(f"Every lesson is up to date. {advice}")
    return "\n".join([*report, *updated])


def stamped(lesson: Path) -> bytes:
    """The lesson, with a note of its edition that stays true whatever a learner then does to it."""
    notebook = json.loads(lesson.read_bytes())
    notebook["metadata"][_STAMP] = _edition(notebook)
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False).encode() + b"\n"


def _edition(notebook: dict[str, Any]) -> str:
    """Any edit to a cell makes a new edition. Storing the outputs again does not."""
    sources = ["".join(cell["source"]) for cell in notebook["cells"]]
    return sha256(json.dumps(sources).encode()).hexdigest()[:16]


def _is_current(mine: Path, lesson: Path) -> bool:
    current = json.loads(lesson.read_bytes())
    try:
        notebook = json.loads(mine.read_bytes())
        if _STAMP in notebook["metadata"]:
            return _edition(current) in (notebook["metadata"][_STAMP], _edition(notebook))
        # With no stamp the code tells nothing, since learners edit it. They leave the prose.
        return _prose(current) <= _prose(notebook)
    except (OSError, ValueError, LookupError, TypeError):  # whatever this is, it is not the lesson
        return False


def _prose(notebook: dict[str, Any]) -> set[str]:
    return {"".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] != "code"}


def _free_name(mine: Path) -> Path:
    """It starts with no digit, so that it is not taken for a lesson."""
    names = (mine.with_stem(f"my-{mine.stem}" + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


def write_whole(path: Path, content: bytes) -> None:
    """Write a file completely or not at all."""
    with TemporaryDirectory(prefix=".writing-", dir=path.parent) as staging:
        whole = Path(staging, path.name)
        whole.write_bytes(content)
        whole.replace(path)
