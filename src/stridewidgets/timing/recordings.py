"""The file of the lessons' timings as recorded on a GPU, for learners who have none."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

FILE = Path(__file__).parents[1] / "course" / "recorded.json"


def load() -> dict[str, Any]:
    """Each experiment's result, as `dataclasses.asdict` gave it."""
    return dict(json.loads(FILE.read_text(encoding="utf-8")))


def save(recordings: Mapping[str, Any]) -> None:
    """One experiment a line, so that a diff shows which ones were recorded again."""
    lines = [
        f"{json.dumps(name)}: {json.dumps(recordings[name], default=str)}"
        for name in sorted(recordings)
    ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
