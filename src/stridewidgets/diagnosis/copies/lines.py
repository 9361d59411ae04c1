"""Log which line runs when, beside any coverage tool or debugger that is already tracing."""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

from .sources import Stack, is_worth_naming


class LineLog:
    """A Python trace function that passes every event on to the one that it displaced."""

    def __init__(self) -> None:
        self._moments = array("q")
        self._stacks: list[Stack | None] = []
        self._stack: Stack | None = None
        self._displaced: Any = None
        self._hook: Any = self._on_call  # one object, for `is` to recognise; None once stopped

    def start(self) -> None:
        self._displaced = sys.gettrace()
        self._join_running_frames()
        sys.settrace(self._hook)

    def stop(self) -> None:
        is_ours, self._hook = sys.gettrace() is self._hook, None
        if is_ours:
            sys.settrace(self._displaced)
        elif self._stacks:
            self._stacks[-1] = None  # a debugger took over here, so later lines are unknown
        _leave_running_frames()

    def stack_at(self, moment: int) -> Stack | None:
        at = bisect_right(self._moments, moment)
        return self._stacks[at - 1] if at else None

    def _join_running_frames(self) -> None:
        self._stack = None
        for frame in reversed(list(_frames())):
            frame.f_trace = _FrameTracer(self, frame, frame.f_trace).on_event

    def _enter(self, stack: Stack | None) -> None:
        self._stack = stack
        self._stacks.append(stack)
        self._moments.append(perf_counter_ns())

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        displaced = self._displaced and self._pass_on(self._displaced, frame, event, arg)
        if displaced or is_worth_naming(frame.f_code.co_filename):
            return _FrameTracer(self, frame, displaced).on_event
        return None

    def _pass_on(self, tracer: Any, frame: FrameType, event: str, arg: Any) -> Any:
        result = tracer(frame, event, arg)
        # Coverage reinstalls itself whenever it is called, and a debugger leaves on "continue".
        if self._hook and sys.gettrace() is not self._hook:
            self._displaced = sys.gettrace()
            sys.settrace(self._hook)
            if not self._displaced:  # it cleared the running frames' tracers as it left
                self._join_running_frames()
        return result


class _FrameTracer:
    """The trace function of one call."""

    __slots__ = ("caller", "code", "displaced", "log", "wanted_lines")

    def __init__(self, log: LineLog, frame: FrameType, displaced: Any) -> None:
        self.log, self.caller, self.displaced = log, log._stack, displaced
        self.wanted_lines = frame.f_trace_lines
        self.code: CodeType | None = None
        if is_worth_naming(frame.f_code.co_filename):
            self.code, frame.f_trace_lines = frame.f_code, True
            log._enter((self.code, frame.f_lineno, self.caller))

    def on_event(self, frame: FrameType, event: str, arg: Any) -> Any:
        if self.displaced and self.log._displaced and (self.wanted_lines or event != "line"):
            self.displaced = self.log._pass_on(self.displaced, frame, event, arg) or self.displaced
        if self.code:
            stack = self.caller if event == "return" else (self.code, frame.f_lineno, self.caller)
            self.log._enter(stack)
        return self.on_event


def _leave_running_frames() -> None:
    for frame in _frames():
        while isinstance(tracer := getattr(frame.f_trace, "__self__", None), _FrameTracer):
            frame.f_trace, frame.f_trace_lines = tracer.displaced, tracer.wanted_lines


def _frames() -> Iterator[FrameType]:
    """The caller's frame and those outside it."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back
