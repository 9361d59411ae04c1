"""Watch a block a piece at a time, because each event of the profiler takes 5 kB to read."""

from time import perf_counter

from .findings import Findings, Summary
from .lines import LineLog
from .profiler import Profiler, may_restart

_PIECE_LINES = 1000
_PIECE_SECONDS = 0.02


class Watcher:
    """`failure` says why watching ended before the block did. It never interrupts the block."""

    def __init__(self) -> None:
        self.failure: RuntimeError | None = None
        self._profiler = Profiler()
        self._lines = LineLog(self._cut)
        self._findings = Findings(self._lines)

    def start(self) -> None:
        self._begin_piece()
        self._lines.start()

    def stop(self) -> Summary:
        self._lines.stop()
        self._end_piece(restart=False)
        return self._findings.summary()

    def _cut(self, logged: int) -> None:
        is_long = logged > _PIECE_LINES and perf_counter() - self._began > _PIECE_SECONDS
        if is_long and may_restart():
            self._end_piece(restart=True)
            self._lines.forget()

    def _begin_piece(self) -> None:
        self._profiler.start()
        self._began = perf_counter()

    def _end_piece(self, restart: bool) -> None:
        if self.failure:
            return
        try:
            piece = self._profiler.stop()
            self._findings.add(piece)
            if restart and piece.open_operation:
                # As it ended, it would write to the old profiler's freed memory.
                raise RuntimeError(
                    f"find_copies stopped early, in Python code that {piece.open_operation} had "
                    "called, where it cannot read a long recording and go on. The report holds "
                    "the copies up to there: watch a shorter block, such as one step"
                )
            if restart:
                self._begin_piece()
        except RuntimeError as error:
            self.failure = error
