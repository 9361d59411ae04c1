"""A model of how memory reaches a processor: in whole lines, of which it keeps the last few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from .layout import Layout

WARP = 32  # threads
_MOST_PATTERNS = 50_000  # about a second's work

# The lines kept, least recently read first. Bit n of a line's mask says that its slot n was read.
Kept = tuple[tuple[int, int], ...]


class Counts(NamedTuple):
    used: int  # slots, each counted once for each fetch of its line in which it was read
    fetches: int  # lines


@dataclass(frozen=True)
class Cache:
    """One tensor's cache. The storage is taken to start where a line starts."""

    slots: int  # in a line
    keeps: int  # lines
    warp: bool = False  # lines are shared within each 32 reads, and then forgotten

    def reads(self, layout: Layout) -> Iterator[tuple[int, Kept, Counts]]:
        """Each position in index order, with the lines kept and the counts once it is read."""
        kept: Kept = ()
        used = fetches = 0
        for step in range(layout.numel):
            position = layout.position(layout.index_at(step))
            kept, more = self._read(kept, position, step)
            used, fetches = used + more.used, fetches + more.fetches
            yield position, kept, Counts(used, fetches)

    def count(self, layout: Layout) -> Counts:
        """The counts at the end of `reads`, in a moment at any size.

        A dimension is read as two halves. Seen from the line where it starts, a half is nearly
        always one that was met before, and so is looked up.
        """
        runs = layout.runs

        def read(kept: Kept, start: int, step: int, run: int, size: int) -> tuple[Kept, Counts]:
            line, slot = divmod(start, self.slots)
            thread = step % WARP if self.warp else 0
            kept, counts = read_from_line_0(_moved(kept, -line), slot, thread, run, size)
            return _moved(kept, line), counts

        @cache
        def read_from_line_0(
            kept: Kept, start: int, step: int, run: int, size: int
        ) -> tuple[Kept, Counts]:
            if read_from_line_0.cache_info().currsize > _MOST_PATTERNS:
                raise ValueError(
                    "these strides fall on the lines in too many different ways to count quickly: "
                    "pass a part of the tensor, a shorter line or a smaller cache"
                )
            if size == 1:
                if run + 1 == len(runs):
                    return self._read(kept, start, step)
                return read(kept, start, step, run + 1, runs[run + 1].size)
            half = steps = size // 2
            for inner in runs[run + 1 :]:
                steps *= inner.size
            kept, first = read(kept, start, step, run, half)
            kept, rest = read(kept, start + half * runs[run].step, step + steps, run, size - half)
            return kept, Counts(first.used + rest.used, first.fetches + rest.fetches)

        return read((), layout.offset, 0, -1, 1)[1] if layout.numel else Counts(0, 0)

    def _read(self, kept: Kept, position: int, step: int) -> tuple[Kept, Counts]:
        masks = {} if self.warp and step % WARP == 0 else dict(kept)
        line, slot = divmod(position, self.slots)
        mask = masks.pop(line, 0)
        masks[line] = mask | 1 << slot
        return tuple(masks.items())[-self.keeps :], Counts(1 - (mask >> slot & 1), int(not mask))


def in_reading_order(layouts: Sequence[Layout]) -> list[Layout]:
    """The layouts, permuted so that index order is the order in which the model reads them.

    Like torch's elementwise loops, it follows memory and not the indices. Layouts of one shape are
    read together, so only one can have its way: the first that repeats no slot by a stride of 0.
    """
    permuted = []
    for layout in layouts:
        leaders = (one for one in layouts if one.shape == layout.shape and not one.broadcast_dims)
        order = next(leaders, Layout.row_major(layout.shape)).memory_order
        permuted.append(layout.permuted(order))
    return permuted


def _moved(kept: Kept, lines: int) -> Kept:
    return tuple((line + lines, mask) for line, mask in kept)
