"""Run notebooks and store their outputs, in a form that shows pictures before anything is run."""

import argparse
import sys
import time
from pathlib import Path

import nbformat

from stridewidgets.workshop.course import lessons
from stridewidgets.workshop.running import read, run
from stridewidgets.workshop.saving import freeze

# The same on every machine, so that a refresh changes only what the cells print.
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def refresh(path: Path) -> None:
    notebook = read(path)
    run(notebook)
    freeze(notebook)
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if output.output_type == "error":  # its frames would name this machine's folders
                output.traceback = [f"\x1b[31m{output.ename}\x1b[39m: {output.evalue}"]
    nbformat.write(notebook, path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="notebooks (default: the whole course)")
    failures = 0
    for path in parser.parse_args().paths or lessons():
        started = time.perf_counter()
        try:
            refresh(path)
        except (OSError, RuntimeError) as error:
            failures += 1
            print(f"{path.name} was left as it is. {error}", file=sys.stderr)
        else:
            seconds = time.perf_counter() - started
            print(f"{path.name}: {seconds:.0f} s, {path.stat().st_size / 1000:.0f} kB")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
