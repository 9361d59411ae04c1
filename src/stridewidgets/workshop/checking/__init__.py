"""`stridewidgets check`: validate notebooks against their stored outputs, or store them."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from .comparing import compare_all
from .storing import store_all


def check(places: Sequence[Path], store: bool = False) -> bool:
    """Print every fault, with its notebook and its cell. True if there is none."""
    paths = list(dict.fromkeys(path for place in places for path in _notebooks(place)))
    notebooks = "1 notebook" if len(paths) == 1 else f"{len(paths)} notebooks"
    outcomes = store_all(paths) if store else compare_all(paths)
    print(f"{'Storing' if store else 'Checking'} {notebooks}.", flush=True)
    failed = []
    for path, faults in outcomes:
        for fault in faults:
            first, newline, rest = fault.partition("\n")
            print(f"FAIL {first}{newline}{indent(rest, ' ' * 5)}", flush=True)
        if faults:
            failed.append(path.name)
    if not failed:
        print(f"{notebooks} {'stored' if store else 'passed'}.")
        return True
    print(f"{len(failed)} of {notebooks} failed: {', '.join(sorted(failed))}")
    if not store:
        print("Where the outputs are only out of date, run this again with --store.")
    return False


def _notebooks(place: Path) -> list[Path]:
    if not place.exists():
        raise FileNotFoundError(f"there is no folder or notebook {place}")
    found = sorted(place.glob("[!.]*.ipynb")) if place.is_dir() else [place]
    if not found or found[0].suffix != ".ipynb":
        raise FileNotFoundError(f"{place} is not a notebook (.ipynb) or a folder that holds one")
    return found
