"""Run the lessons on this machine's GPU, and store each timing that ends in `.with_recording()`.

python scripts/record_timings.py [NOTEBOOK ...]
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from stridewidgets.timing import default_device, recordings
from stridewidgets.timing.results import Result

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def timings_in(notebook: Path) -> Iterator[Result]:
    """Run the cells up to the last one that has a recording, and yield what those cells give."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    code = [(cell, "".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]
    while code and ".with_recording(" not in code[-1][1]:
        code.pop()
    shell = InteractiveShell.instance()
    shell.reset()
    for cell, source in code:
        with capture_output(display=False):
            run = shell.run_cell(source, store_history=False)
        if "raises-exception" not in cell["metadata"].get("tags", []):
            run.raise_error()
        if isinstance(run.result, Result) and run.result.experiment:
            yield run.result


def main(paths: list[str]) -> None:
    if default_device().type == "cpu":
        sys.exit("There is no GPU here, and recordings are for showing one. Nothing was changed.")
    recorded = (
        recordings.load()
    )  # learners' older notebooks name some that the lessons no longer do
    for notebook in [Path(path) for path in paths] or sorted(NOTEBOOKS.glob("*.ipynb")):
        for result in timings_in(notebook):
            name = str(result.experiment)
            dated = replace(result, date=date.today().isoformat(), experiment=None, recording=None)
            recorded[name] = asdict(dated)
            print(f"{name}\n{dated}\n")
    recordings.save(recorded)
    print(f"Wrote {len(recorded)} recordings to {recordings.FILE}")


if __name__ == "__main__":
    main(sys.argv[1:])
