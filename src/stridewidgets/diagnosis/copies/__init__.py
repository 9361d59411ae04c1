"""Find the layout copies that a block of code makes.

`profiler` says which operations moved data and when, `lines` says which line was running then,
`findings` joins the two, and `report` sums up the result.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .findings import findings
from .lines import LineLog
from .profiler import Recording
from .report import Report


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
    report, recording, lines = Report(), Recording(), LineLog()

    def finish() -> None:
        lines.stop()
        trace = recording.stop()
        report._finish(findings(trace.moves, lines), trace.total_ns, trace.clock)

    recording.start()
    try:
        lines.start()
        yield report
    except BaseException:
        with suppress(RuntimeError):  # the block's own exception matters more
            finish()
        raise
    finish()
