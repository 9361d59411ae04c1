"""What `find_copies` returns: the copies of one block, their totals and their summary."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from ...core.wording import counted, format_bytes
from .findings import Copy
from .tables import Entry, Group, Section, Source, as_html, as_text

_MOST_COPIES = 8
_MOST_OTHERS = 4
_OTHER_KINDS = {"move": "data move", "cast": "cast", "transfer": "transfer", "clone": "plain clone"}
_NONE_SEEN = "No layout copies among the torch operations that the block ran."
_BLIND_SPOTS = (
    "Not seen: repacking inside kernels (BLAS, oneDNN, cuDNN, compiled code), "
    "indexing by a tensor, NumPy, other threads."
)


class Report:
    """What `find_copies` saw. It is filled in when the block ends."""

    def __init__(self) -> None:
        self._found: list[Copy] | None = None

    @property
    def copies(self) -> list[Copy]:
        """The layout copies, most bytes first."""
        return [copy for copy in self._everything() if copy.kind == "layout"]

    @property
    def others(self) -> list[Copy]:
        """The casts, transfers, plain clones and data moves, most bytes first."""
        return [copy for copy in self._everything() if copy.kind != "layout"]

    @property
    def nbytes(self) -> int:
        """The bytes that the layout copies wrote."""
        return _nbytes(self.copies)

    @property
    def time_share(self) -> float | None:
        """The layout copies' part of the block's time (device time on CUDA), if it is known."""
        return self._fraction(self.copies)

    def __str__(self) -> str:
        return repr(self) if self._found is None else as_text(self._sections(), _BLIND_SPOTS)

    def __repr__(self) -> str:
        # pytest shows the repr of an assertion's message, and cuts it beyond 240 characters.
        if self._found is None:
            return "<the report of a find_copies block that has not ended>"
        if not self.copies:
            return f"{_NONE_SEEN}\n{_BLIND_SPOTS}"
        top = self.copies[0]
        largest = f"The largest is {top.operation} at {top.line.place}"
        return f"{_tally(self.copies)}: {format_bytes(self.nbytes)}. {largest}:\n{top.reason}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str | None:
        return None if self._found is None else as_html(self._sections(), _BLIND_SPOTS)

    def _finish(self, found: list[Copy], total_ns: int, clock: str | None) -> None:
        self._found, self._seconds, self._clock = found, total_ns / 1e9, clock

    def _everything(self) -> list[Copy]:
        if self._found is None:
            raise RuntimeError(
                "this report is filled in when its find_copies block ends: read it after the block"
            )
        return self._found

    def _sections(self) -> Iterator[Section]:
        copies, others = self.copies, self.others
        title = f"{_tally(copies)}: {self._cost(copies)}" if copies else _NONE_SEEN
        yield self._section(title, copies, _MOST_COPIES, "report.copies")
        if others:
            kinds = ", ".join(map(_tally, _grouped(others, attrgetter("kind"))))
            title = f"Not layout copies, but also moving data ({kinds}): {self._cost(others)}"
            yield self._section(title, others, _MOST_OTHERS, "report.others")

    def _section(self, title: str, copies: list[Copy], most: int, whole: str) -> Section:
        # Shapes stay out of the key, because a growing cache has a new one at every step.
        key = attrgetter("line", "caller", "inside", "kind", "operation", "backward")
        entries = _grouped(copies, key)
        shown = [copy for entry in entries[:most] for copy in entry]
        groups, caller = [], None
        for group in _grouped(shown, attrgetter("line", "caller")):
            first = group[0]
            sources = [Source(first.line.place, first.line.text)]
            if first.caller and first.caller != caller:
                sources.append(Source(f"called from {first.caller.place}", first.caller.text))
            groups.append(Group(sources, [*map(self._entry, _grouped(group, key))]))
            caller = first.caller
        left_out = format_bytes(_nbytes(copies) - _nbytes(shown))
        rest = f"... and {len(entries) - most} smaller, {left_out} in all: see {whole}"
        return Section(title, groups, rest if entries[most:] else "")

    def _entry(self, copies: list[Copy]) -> Entry:
        top, count = copies[0], sum(copy.count for copy in copies)
        times = "once" if count == 1 else counted(count, "time")
        facts = ["backward" if top.backward else "forward", times]
        details = []
        if top.kind != "layout" or top.after is None:
            facts.insert(0, _OTHER_KINDS[top.kind])
        else:
            strides = f"strides {top.before.strides} -> {top.after.strides}"
            layouts = len({(copy.before, copy.after) for copy in copies})
            more = f" (the largest of {layouts} layouts)" if layouts > 1 else ""
            details = [f"shape {top.before.shape}, {strides}{more}", top.reason]
        inside = [Source(f"inside {top.inside.place}", top.inside.text)] if top.inside else []
        size = format_bytes(_nbytes(copies))
        return Entry(size, self._share(copies), top.operation, ", ".join(facts), inside, details)

    def _cost(self, copies: list[Copy]) -> str:
        return ", ".join(filter(None, [format_bytes(_nbytes(copies)), self._share(copies)]))

    def _share(self, copies: list[Copy]) -> str:
        fraction = self._fraction(copies)
        if not fraction:
            return ""
        return f"{'<1%' if fraction < 0.01 else format(fraction, '.0%')} of the {self._clock}"

    def _fraction(self, copies: list[Copy]) -> float | None:
        return sum(copy.seconds for copy in copies) / self._seconds if self._clock else None


def _nbytes(copies: Iterable[Copy]) -> int:
    return sum(copy.nbytes for copy in copies)


def _grouped(copies: Iterable[Copy], key: Callable[[Copy], object]) -> list[list[Copy]]:
    groups = defaultdict(list)
    for copy in copies:
        groups[key(copy)].append(copy)
    return sorted(groups.values(), key=_nbytes, reverse=True)


def _tally(copies: list[Copy]) -> str:
    """How many there are, given copies of one kind."""
    count = sum(copy.count for copy in copies)
    if copies[0].kind == "layout":
        return f"{count:,} layout {'copy' if count == 1 else 'copies'}"
    return counted(count, _OTHER_KINDS[copies[0].kind])
