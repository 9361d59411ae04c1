"""Find the course and copy it for a learner."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

START = "00-start-here.ipynb"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the notebooks inside the package. A checkout has them beside src/ and nowhere else.
SOURCE = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1]) / "notebooks"


def lessons(folder: Path = SOURCE) -> list[Path]:
    """The notebooks whose names start with a digit, in order."""
    return sorted(folder.glob("[0-9]*.ipynb"))


def copy_course(folder: Path) -> str:
    """Copy the lessons that `folder` lacks, and say what was done."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; name a folder for the course")
    folder.mkdir(parents=True, exist_ok=True)
    missing = [lesson for lesson in lessons() if not os.path.lexists(folder / lesson.name)]
    for lesson in missing:
        # A half-written lesson would pass for the learner's own file, and never be replaced.
        with TemporaryDirectory(prefix=".copying-", dir=folder) as staging:
            whole = shutil.copyfile(lesson, Path(staging, lesson.name))
            whole.rename(folder / lesson.name)
    kept = len(lessons()) - len(missing)
    report = f"Your course is in {folder.resolve()} ({len(missing)} copied, {kept} already there)."
    advice = "\nFor a fresh copy of a notebook, rename or delete yours and run this again."
    return report + advice if kept else report
