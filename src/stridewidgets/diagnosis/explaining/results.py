"""What `explain` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ...core.layout import Layout
from ...core.wording import format_bytes
from ...pictures import svg
from ...pictures.subject import Subject
from .faces import Remark, Row, as_block, as_text
from .trace import Outcome

MOST_TOPICS = 3  # hazards, or costly steps, that are spelled out
HazardKind = Literal[
    "lost-write", "aliased-write", "overlapping-copy", "scramble", "outside-source"
]


@dataclass(frozen=True)
class Step:
    """One torch call. Its outcome is relative to its own inputs, and `nbytes` is what it copied."""

    call: str
    outcome: Outcome
    layout: Layout | None
    reason: str
    nbytes: int
    where: str


@dataclass(frozen=True)
class Hazard:
    """A step that raised nothing and probably did not do what was meant."""

    kind: HazardKind
    reason: str
    step: Step


@dataclass(frozen=True)
class Fix:
    """Code that has been tried on stand-ins of the same layouts, and the bytes that it copies."""

    code: str
    nbytes: int
    note: str = ""


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why a tensor has its layout, or why some code viewed, copied or failed."""

    outcome: Outcome
    reason: str
    layout: Layout | None
    steps: tuple[Step, ...] = ()
    hazards: tuple[Hazard, ...] = ()
    notes: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    culprit: Step | None = None
    error: Exception | None = None
    headline: Row = Row("", "")
    rows: tuple[Row, ...] = ()
    subject: Subject | None = None  # a tensor small enough to draw

    @property
    def nbytes(self) -> int:
        """The bytes copied by all the steps together."""
        return sum(step.nbytes for step in self.steps)

    @cached_property
    def block(self) -> svg.Block:
        """The picture, to place inside another."""
        return as_block(self.headline, self.rows, self._remarks, self.subject)

    @property
    def _remarks(self) -> list[Remark]:
        hazards = {(hazard.kind, hazard.step.call): hazard for hazard in reversed(self.hazards)}
        offer = "fix" if self.error or hazards else "tip"
        return [
            *(Remark("hazard", h.kind, h.reason) for h in [*hazards.values()][::-1][:MOST_TOPICS]),
            *(Remark("note", "", note) for note in self.notes),
            *(Remark(offer, fix.code, _price(fix)) for fix in self.fixes),
        ]

    def __repr__(self) -> str:
        return as_text(self.headline, self.rows, self._remarks)

    def _repr_svg_(self) -> str:
        return svg.document(self.block, f"{self.headline.label}. {self.reason}")


def _price(fix: Fix) -> str:
    cost = f"copies {format_bytes(fix.nbytes)}" if fix.nbytes else "no copy"
    return f"{cost}; {fix.note}" if fix.note else cost
