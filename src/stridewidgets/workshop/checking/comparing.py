"""Run notebooks under strict nbval, side by side. Timings are not compared, so none need wait."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from ..cells import has_code
from ..running import AT_ONCE, kernel_environment, read
from .rules import faults, is_compared


def compare_all(paths: Sequence[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each notebook's faults."""
    if missing := [name for name in ("nbval", "pytest") if not find_spec(name)]:
        raise RuntimeError(
            f"check needs {' and '.join(missing)}. To install, run:\n"
            f'  "{sys.executable}" -m pip install {" ".join(missing)}'
        )
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        running = {pool.submit(_examine, path): path for path in paths}
        for done, future in enumerate(as_completed(running), 1):
            path, (summary, found) = running[future], future.result()
            print(f"[{done}/{len(paths)}] {path.name} {'failed' if found else summary}", flush=True)
            yield path, found
    finally:
        pool.shutdown(cancel_futures=True)


def _examine(path: Path) -> tuple[str, list[str]]:
    """What to say of it if it passes, and its faults."""
    try:
        notebook = read(path)
    except (OSError, RuntimeError) as unreadable:
        return "", [str(unreadable)]
    cells = list(filter(has_code, notebook.cells))
    summary = f"passed: {len(cells)} cells run, {sum(map(is_compared, cells))} compared"
    return summary, [*faults(path, notebook), *(_nbval(path) if cells else ())]


def _nbval(path: Path) -> list[str]:
    # The author's own pytest settings and plug-ins have no say.
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "", "PYTEST_PLUGINS": ""}
    with TemporaryDirectory() as scratch, kernel_environment(**alone) as environment:
        report = Path(scratch, "report.xml")
        options = ["-c", os.devnull, "--rootdir=.", "--noconftest", "-p", "no:cacheprovider"]
        options += ["-p", "nbval.plugin", "-p", f"{__package__}.nbval_settings", "--color=no"]
        options += ["--tb=short"]
        options += [f"--junitxml={report}", f"--only-notebook={path.name}"]
        # -P keeps a module beside the lesson from shadowing one of pytest's.
        pytest = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", *options, "."],
            cwd=path.parent,
            env=environment,
            capture_output=True,
            errors="replace",
        )
        results = ElementTree.parse(report).iter() if report.exists() else ()
        found = [f"{path.name}: {r.text}" for r in results if r.tag in ("failure", "error")]
    if pytest.returncode and not found:
        return [f"{path.name}: nbval did not run\n{pytest.stdout}{pytest.stderr}"]
    return [*dict.fromkeys(found)]  # a kernel that cannot start fails every cell alike
