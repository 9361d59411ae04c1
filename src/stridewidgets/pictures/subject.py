"""What a picture is asked to show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from ..core.arrays import Array
from ..core.memory import Placed, pooled, same_memory
from ..core.snapshots import Snapshot


@dataclass(frozen=True)
class Subject:
    """One tensor in a picture. Without `tensor`, cells show positions in place of values."""

    name: str
    snapshot: Snapshot
    tensor: Array | None = None
    expression: str = ""  # the code that made it, shown after the name
    placed: Placed | None = None  # where its own storage is only part of a shared memory

    @classmethod
    def of(cls, name: str, tensor: Array, expression: str = "") -> "Subject":
        snapshot = Snapshot.readable(tensor)
        has_values = snapshot.storage.device != "meta"
        return cls(name, snapshot, tensor if has_values else None, expression)

    @property
    def title(self) -> str:
        return f"{self.name} = {self.expression}" if self.expression else self.name

    def stored(self, positions: Sequence[int]) -> list[Any]:
        """The values at these positions, or nothing if there are no values."""
        if self.tensor is None:
            return []
        return (self.placed or pooled([self.tensor])[0]).stored(positions)


def sharing_memory(subjects: Sequence[Subject]) -> list[Subject]:
    """The same subjects, with one storage for any that lie over the same addresses."""
    storages = [subject.snapshot.storage for subject in subjects]
    if not any(a.key != b.key and same_memory(a, b) for a, b in combinations(storages, 2)):
        return list(subjects)
    places = iter(pooled([subject.tensor for subject in subjects if subject.tensor is not None]))

    def moved(subject: Subject) -> Subject:
        placed = next(places)
        return replace(subject, placed=placed, snapshot=placed.snapshot)

    return [subject if subject.tensor is None else moved(subject) for subject in subjects]
