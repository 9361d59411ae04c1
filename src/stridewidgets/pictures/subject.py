"""What a picture is asked to show."""

from dataclasses import dataclass

from ..core.arrays import Array
from ..core.snapshots import Snapshot


@dataclass(frozen=True)
class Subject:
    """One tensor in a picture. Without `tensor`, cells show positions in place of values."""

    name: str
    snapshot: Snapshot
    tensor: Array | None = None
    expression: str = ""  # the code that made it, shown after the name
    copy_of: int | None = None  # the earlier subject whose elements it holds, in index order

    @classmethod
    def of(
        cls, name: str, tensor: Array, expression: str = "", copy_of: int | None = None
    ) -> "Subject":
        snapshot = Snapshot.of(tensor)
        snapshot.require_in_storage()
        has_values = snapshot.storage.device != "meta"
        return cls(name, snapshot, tensor if has_values else None, expression, copy_of)

    @property
    def title(self) -> str:
        return f"{self.name} = {self.expression}" if self.expression else self.name
