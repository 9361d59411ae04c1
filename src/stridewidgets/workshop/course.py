"""Find the course, copy it for a learner and open it in JupyterLab."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

START = "00-start-here.ipynb"

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the notebooks inside the package. A checkout has them beside src/ and nowhere else.
SOURCE = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parents[1]) / "notebooks"


def lessons() -> list[Path]:
    return sorted(SOURCE.glob("[0-9]*.ipynb"))


def copy_course(folder: Path) -> list[Path]:
    """Copy the lessons that `folder` lacks, and return the copies."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [lesson for lesson in lessons() if not os.path.lexists(folder / lesson.name)]
    for lesson in missing:
        # A half-written lesson would pass for the learner's own file, and never be replaced.
        with TemporaryDirectory(prefix=".copying-", dir=folder) as staging:
            whole = shutil.copyfile(lesson, Path(staging, lesson.name))
            whole.rename(folder / lesson.name)
    return [folder / lesson.name for lesson in missing]


def lab(folder: Path, jupyter_options: Sequence[str]) -> None:
    """Serve the learner's copy until JupyterLab is shut down."""
    from jupyterlab.labapp import LabApp

    copied = len(copy_course(folder))
    kept = len(lessons()) - copied
    print(f"Your course is in {folder.resolve()}: {copied} notebooks copied, {kept} kept.")
    if kept:
        print("To get a fresh copy of a notebook, rename or delete yours and start again.")
    defaults = {
        "--ServerApp.root_dir": str(folder.resolve()),
        "--ServerApp.allow_root": "True",  # a container or a rented GPU often has no other user
        "--LabApp.default_url": f"/lab/tree/{START}",
        "--ContentsManager.pre_save_hook": "stridewidgets.workshop.saving.before_save",
    }
    given = {option.partition("=")[0] for option in jupyter_options}
    ours = [f"{name}={value}" for name, value in defaults.items() if name not in given]
    LabApp.launch_instance([*ours, *jupyter_options])
