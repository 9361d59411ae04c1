"""Log which line runs when, beside any coverage tool or debugger that is already tracing."""

import sys
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any
from weakref import ref

import torch

from .profiler import COMPILED_CALLS, MODULE_CALL, never_compile, next_node
from .stacks import Stack, is_worth_naming

_PAUSE_EVERY = 97  # lines; a prime, so that it falls on each line of a loop in turn
_MOST_MAKERS = 100_000


class LineLog:
    """A Python trace function that passes every event on to the one that it displaced."""

    def __init__(self, pause: Callable[[int], None]) -> None:
        """`pause` is called now and then, between lines, with the number of lines logged."""
        never_compile(LineLog._on_call, _FrameTracer.on_event)
        self.compiled: dict[Stack | None, None] = {}  # where code from torch.compile was called
        self._modules: dict[int, tuple[ref[torch.nn.Module], int]] = {}
        self._pause = pause
        self._moments = array("q")
        self._stacks: list[Stack | None] = []
        # Autograd numbers its nodes in order. These are the first that each of `_makers` made.
        self._nodes = array("q")
        self._makers: list[Stack | None] = []
        self._stack: Stack | None = None
        self._next_node = 0
        self._displaced: Any = None
        self._hook: Any = self._on_call  # one object, for `is` to recognise; None once stopped

    def start(self) -> None:
        self._displaced, self._next_node = sys.gettrace(), next_node()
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

    def maker_of(self, node: int) -> Stack | None:
        """The line that made this thread's autograd node of that number, if the log reaches it."""
        at = bisect_right(self._nodes, node)
        return self._makers[at - 1] if at and node < self._next_node else None

    def modules(self) -> list[tuple[torch.nn.Module, int]]:
        """Those that were called and still exist, outer before inner, with the first moment."""
        alive = ((weak(), moment) for weak, moment in self._modules.values())
        return [(module, moment) for module, moment in alive if module is not None]

    def forget(self) -> None:
        """Drop the lines so far, except the latest that a backward pass may yet ask for."""
        del self._moments[:-1], self._stacks[:-1]
        del self._nodes[:-_MOST_MAKERS], self._makers[:-_MOST_MAKERS]
        self._modules = {id(module): (ref(module), at) for module, at in self.modules()}

    def _join_running_frames(self) -> None:
        self._stack = None
        for frame in reversed(list(_frames())):
            frame.f_trace = _FrameTracer(self, frame, frame.f_trace).on_event

    def _enter(self, stack: Stack | None) -> None:
        if (node := next_node()) != self._next_node:
            self._nodes.append(self._next_node)
            self._makers.append(self._stack)
            self._next_node = node
        self._stack = stack
        self._stacks.append(stack)
        self._moments.append(perf_counter_ns())
        if not len(self._stacks) % _PAUSE_EVERY and self._hook:
            self._pause(len(self._stacks))

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if code.co_qualname == MODULE_CALL:
            self._note_module(frame.f_locals["self"])
        elif code.co_qualname in COMPILED_CALLS:
            self.compiled[self._stack] = None
        displaced = self._displaced and self._pass_on(self._displaced, frame, event, arg)
        if displaced or is_worth_naming(code.co_filename):
            return _FrameTracer(self, frame, displaced).on_event
        return None

    def _note_module(self, module: torch.nn.Module) -> None:
        known = self._modules.get(id(module))
        if not known or known[0]() is not module:
            self._modules[id(module)] = ref(module), perf_counter_ns()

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
