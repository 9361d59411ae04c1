"""Choose what to draw of a large tensor or storage, so that cost does not grow with size."""

from collections.abc import Iterable, Sequence
from math import prod

MOST_WHOLE = 512  # elements in a tensor that may be drawn whole
_MOST_ELIDED = 64  # cells drawn of any other
_SHORT_STORAGE = 64

Entries = list[list[int]]  # for each dimension, the index entries that are drawn


def ends(size: int, keep: int) -> list[int]:
    """The first entries and the last one, `keep` in all.

    >>> ends(1024, 3), ends(3, 3), ends(9, 1)
    ([0, 1, 1023], [0, 1, 2], [0])
    """
    if size <= keep:
        return list(range(size))
    return [0] if keep == 1 else [*range(keep - 1), size - 1]


def elisions(shape: Sequence[int]) -> Iterable[Entries]:
    """Ever sparser choices of entries. Outer dimensions give way first."""
    keeps = [min(size, 8 if len(shape) <= 2 else 4) for size in shape]
    for floor in (6, 4, 3, 2, 1):
        for dim in range(len(shape)):
            if keeps[dim] > floor:
                if prod(keeps) <= _MOST_ELIDED:
                    yield list(map(ends, shape, keeps))
                keeps[dim] = floor
    yield list(map(ends, shape, keeps))


def stretches(positions: Iterable[int], slots: int) -> list[range]:
    """Cover a storage with single slots, and with long stretches where no position falls.

    >>> stretches([0, 2, 500], 1000)[2:]
    [range(2, 3), range(3, 500), range(500, 501), range(501, 999), range(999, 1000)]
    """
    drawn = range(slots) if slots <= _SHORT_STORAGE else sorted({0, *positions, slots - 1})
    cover: list[range] = []
    for position in drawn:
        between = range(cover[-1].stop if cover else 0, position)
        cover += [between] if len(between) > 2 else [range(slot, slot + 1) for slot in between]
        cover.append(range(position, position + 1))
    return cover
