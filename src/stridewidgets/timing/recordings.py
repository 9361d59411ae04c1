"""The lessons' timings as recorded on a GPU, for learners who have none."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from .results import Comparison, Result, Sweep, Timing

Kind = TypeVar("Kind", bound=Result)

FILE = Path(__file__).with_name("recorded.json")


def recording_of(experiment: str, live: Kind) -> Kind | None:
    """The recording of that name, if its cases have the same labels and call the same functions."""
    recorded = load().get(experiment)
    if isinstance(recorded, type(live)) and _cases(recorded) == _cases(live):
        return recorded
    return None


def load() -> dict[str, Result]:
    stored = json.loads(FILE.read_text(encoding="utf-8"))
    return {name: _rebuild(fields) for name, fields in stored.items()}


def save(recordings: Mapping[str, Result]) -> None:
    """One experiment a line, so that a diff shows which ones were recorded again."""
    lines = [
        f"{json.dumps(name)}: {json.dumps(asdict(recordings[name]), default=str)}"
        for name in sorted(recordings)
    ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _cases(result: Result) -> set[tuple[str, str]]:
    return {(timing.label, timing.operations) for timing in result.all_timings}


def _rebuild(fields: dict[str, Any]) -> Any:
    """Undo `asdict`, which leaves nested dataclasses as dicts."""
    kind = Sweep if "values" in fields else Comparison if "timings" in fields else Timing
    arguments = dict(fields)
    for key, value in fields.items():
        if isinstance(value, list):
            arguments[key] = tuple(_rebuild(v) if isinstance(v, dict) else v for v in value)
    return kind(**arguments)
