"""Find the layout copies that a block of code makes.

`profiler` says which operations moved data and when, and `lines` which line was running then.
`watcher` runs the two, `findings` joins what they saw, and `report` sums up the result.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from .report import Report
from .watcher import Watcher


@contextmanager
def find_copies() -> Iterator[Report]:
    """Watch a block of code, and list the copies that it makes only to change a tensor's layout.

    >>> import torch
    >>> x = torch.zeros(3, 4)
    >>> with find_copies() as report:
    ...     y = x.t().reshape(-1)
    >>> report.nbytes, report.copies[0].operation
    (48, 'reshape')
    """
    report, watcher = Report(), Watcher()
    watcher.start()
    try:
        yield report
    finally:
        report._summary = watcher.stop()
    if watcher.failure:  # not reached if the block raised: its own exception matters more
        raise watcher.failure
