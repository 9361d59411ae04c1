"""Record the operations that move data. Every use of torch's unstable interfaces is here."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from time import perf_counter_ns
from typing import Any, Literal, NamedTuple

import torch

from ...core.layout import Layout

MOVERS = ("cat", "flip", "roll", "gather", "index_select")  # they move data without `copy_`

_AUTOGRAD: Any = torch.autograd  # its private names have no types
_WATCHED = {f"aten::{name}" for name in ("copy_", *MOVERS)}
# Whatever a copy does inside is part of that one copy. The rest are frequent and never copy.
_LEAVES = {
    f"aten::{name}"
    for name in (
        "copy_", "empty", "empty_like", "as_strided", "view", "t", "transpose", "permute", "select",
        "slice", "expand", "squeeze", "unsqueeze", "unflatten", "detach", "resolve_conj", "zero_",
    )
}  # fmt: skip
_NODE = "autograd::engine::evaluate_function: "
_VIEW = "aten::_unsafe_view"  # reshape and flatten apply it to the clone that they just made
_MARK = "stridewidgets::clock"
_PROFILER_LOG = re.compile(rb"(?m)^([A-Z]+:\d{4}-\d\d-\d\d |.* profiler_kineto\.cpp:).*\n")

_layout = lru_cache(maxsize=1024)(Layout)  # a model meets the same few layouts again and again


class Operand(NamedTuple):
    layout: Layout
    dtype: torch.dtype
    device: torch.device


@dataclass(frozen=True)
class Move:
    """One call of `copy_` or of a data mover. Moments are on the `perf_counter_ns` clock."""

    path: tuple[str, ...]  # the operations in progress, outermost first, ending with this one
    operands: tuple[Operand, ...]
    dim: int | None  # the operation's dimension argument
    reshaped_to: tuple[int, ...] | None  # the shape of a view taken straight after the copy
    duration_ns: int
    moment: int
    node_moment: int | None  # when its backward node began; None outside backward
    forward_moment: int | None  # when that node was made; None if before the recording


class Trace(NamedTuple):
    moves: list[Move]
    total_ns: int
    clock: Literal["time", "device time"] | None  # None where the durations would mislead


class Recording:
    """Torch's profiler, kept quiet, with a mark at each end that ties its clock to Python's."""

    def start(self) -> None:
        with _unstable():
            self._marker = torch._C._profiler._RecordFunctionFast(_MARK)
            is_busy = _AUTOGRAD._profiler_enabled() or _AUTOGRAD.profiler._is_profiler_enabled
            if is_busy or not self._begin():
                raise RuntimeError(
                    "find_copies cannot start inside another profiler or find_copies block, "
                    "because torch runs one profiler at a time: move it outside that block"
                )
        self._marks = self._mark()

    def stop(self) -> Trace:
        with _unstable():
            if _AUTOGRAD._profiler_enabled():
                self._marks += self._mark()
                with _quiet():
                    self._profile.__exit__(None, None, None)
                reader = _Reader(self._profile.kineto_results, self._marks)
                if reader.is_whole:
                    return reader.trace()
        raise RuntimeError(
            "another profiler ran inside the find_copies block and discarded its recording, "
            "because torch runs one profiler at a time: move that profiler outside the block"
        )

    def _begin(self) -> bool:
        """False if a scheduled profiler is warming up. Recording then would crash it later."""
        # Starting CUDA here would cost a program that never uses it seconds and device memory.
        device = "cuda" if torch.cuda.is_initialized() else None  # type: ignore[no-untyped-call]
        if device:
            torch.cuda.synchronize()  # earlier work must not count towards the block's time
        self._profile = _AUTOGRAD.profiler.profile(
            record_shapes=True, use_kineto=True, use_device=device
        )
        # Torch has no flag for a warm-up. It only complains, by error or by log, on replacing one.
        with _quiet() as read_log:
            try:
                self._profile._prepare_trace()
            except RuntimeError as error:
                if "Can't disable Kineto" in str(error):
                    return False
                raise
            if b"no active profiling session" in read_log():
                return False
            self._profile._start_trace()
        return True

    def _mark(self) -> list[int]:
        # Several, because a first call is slow and any one may be interrupted.
        moments = []
        for _ in range(4):
            with self._marker:
                moments.append(perf_counter_ns())
        return moments


class _Reader:
    """Turns the profiler's tree of events into moves, asking each event as little as possible."""

    def __init__(self, results: Any, marks: list[int]) -> None:
        self._results, self._marks = results, marks
        self._mark_events: list[Any] = []
        self._watched: list[Any] = []
        self._producers: dict[int, Any] = {}
        self._views: dict[int, Any] = {}
        pending, last_node, name = results.experimental_event_tree()[::-1], {}, ""
        while pending:
            event = pending.pop()
            previous, name = name, event.name
            if name in _WATCHED:
                self._watched.append(event)
            elif name == _VIEW and previous == "aten::copy_":
                self._views[self._watched[-1].correlation_id] = event
            elif name == _MARK:
                self._mark_events.append(event)
            elif name.startswith(_NODE):
                # AccumulateGrad has no forward operation. It runs straight after the node that
                # produced its gradient, whose forward line is the one that used the parameter.
                if not name.endswith("AccumulateGrad"):
                    last_node[event.start_tid] = event
                self._producers[event.correlation_id] = last_node.get(event.start_tid, event)
            if name not in _LEAVES:
                pending += event.children[::-1]
        self.is_whole = len(self._mark_events) == len(marks)

    def trace(self) -> Trace:
        moves = [move for move in map(self._move, self._watched) if move]
        devices = {operand.device.type for move in moves for operand in move.operands}
        if self._device_ns and devices != {"cpu"}:
            return Trace(moves, self._device_ns.total(), "device time")
        half = len(self._marks) // 2
        total = self._marks[half] - self._marks[half - 1]
        return Trace(moves, total, "time" if devices <= {"cpu"} and not self._device_ns else None)

    def _move(self, event: Any) -> Move | None:
        inputs = event.extra_fields.inputs
        operands = _operands(inputs[0] if isinstance(inputs[0], list) else inputs)
        if not operands:
            return None
        path, node = _path(event)
        view = self._views.get(event.correlation_id)
        # The clone is what a program without the copy would save: it includes the allocation.
        timed = event.parent if path[-2:] == ("clone", "copy_") else event
        return Move(
            path=path,
            operands=operands,
            dim=next((value for value in inputs if type(value) is int), None),
            reshaped_to=tuple(self._flat(view).concrete_inputs()[1]) if view else None,
            duration_ns=self._on_device(timed) if self._device_ns else timed.duration_time_ns,
            moment=self._moment(_middle(event)),
            node_moment=self._moment(node.start_time_ns) if node else None,
            forward_moment=self._forward_moment(node) if node else None,
        )

    def _forward_moment(self, node: Any) -> int | None:
        node = self._producers[node.correlation_id]
        key = self._flat(node).fwd_thread_id(), node.extra_fields.sequence_number
        maker = self._makers.get(key)
        return self._moment((maker.start_ns() + maker.end_ns()) // 2) if maker else None

    @cached_property
    def _makers(self) -> dict[tuple[int, int], Any]:
        """Operations carry the number of their thread's next node, so the last one made it."""
        numbered = [e for e in self._flat_events if e.sequence_nr() >= 0 and not e.fwd_thread_id()]
        numbered.sort(key=lambda event: event.start_ns())
        return {(event.start_thread_id(), event.sequence_nr()): event for event in numbered}

    @cached_property
    def _flat_events(self) -> list[Any]:
        """The same events as a list. The tree lacks list arguments, threads and kernel times."""
        return list(self._results.events())

    @cached_property
    def _flat_by_id(self) -> dict[int, Any]:
        # Device events have ids of their own, which clash with those of operations.
        wanted = (_VIEW, _NODE)
        return {e.correlation_id(): e for e in self._flat_events if e.name().startswith(wanted)}

    def _flat(self, event: Any) -> Any:
        return self._flat_by_id[event.correlation_id]

    @cached_property
    def _device_ns(self) -> Counter[int]:
        """The time of the kernels that each operation launched."""
        times: Counter[int] = Counter()
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            for event in self._flat_events:
                if event.device_type().name == "CUDA" and not event.is_user_annotation():
                    times[event.linked_correlation_id()] += event.duration_ns()
        return times

    def _on_device(self, event: Any) -> int:
        if not event.name.startswith("aten::"):
            return 0
        return self._device_ns[event.correlation_id] + sum(map(self._on_device, event.children))

    def _moment(self, profiler_ns: int) -> int:
        (first, start), (last, end) = self._anchors
        return start + (profiler_ns - first) * (end - start) // (last - first)

    @cached_property
    def _anchors(self) -> list[tuple[int, int]]:
        """The briefest mark at each end, on the profiler's clock and on Python's."""
        pairs = list(zip(self._mark_events, self._marks, strict=True))
        ends = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        briefest = (min(end, key=lambda pair: pair[0].duration_time_ns) for end in ends)
        return [(_middle(event), moment) for event, moment in briefest]


def _path(event: Any) -> tuple[tuple[str, ...], Any]:
    """The operations around an event, outermost first, and the backward node that ran them."""
    path: tuple[str, ...] = ()
    while event:
        name = event.name
        if name.startswith(_NODE):
            return (name.removeprefix(_NODE).rpartition("::")[2], *path), event
        if name.startswith("aten::"):
            path = name.removeprefix("aten::"), *path
        event = event.parent
    return path, None


def _operands(inputs: list[Any]) -> tuple[Operand, ...]:
    """The tensors among an event's inputs, or none if a sparse or nested one is there."""
    tensors: list[Any] = [
        (tuple(value.sizes), tuple(value.strides), value.dtype, value.device)
        for value in inputs
        if isinstance(value, torch._C._profiler._TensorMetadata)
    ]
    if any(len(shape) != len(strides) for shape, strides, *_ in tensors):
        return ()
    return tuple(Operand(_layout(shape, strides), *rest) for shape, strides, *rest in tensors)


def _middle(event: Any) -> int:
    """The moment furthest from the neighbouring lines, so a small clock error does no harm."""
    return int(event.start_time_ns + event.duration_time_ns // 2)


@contextmanager
def _unstable() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError) as error:
        raise RuntimeError(
            f"find_copies cannot read the profiler of torch {torch.__version__}, whose private "
            "interface has changed: use torch 2.11 to 2.14, or a newer stridewidgets. "
            "The rest of the package does not use that interface"
        ) from error


@contextmanager
def _quiet() -> Iterator[Callable[[], bytes]]:
    """Hold back the profiler's log, which C++ writes straight to stderr, and pass on the rest."""
    with tempfile.TemporaryFile(buffering=0) as held, os.fdopen(os.dup(2), "wb") as stderr:

        def read_log() -> bytes:
            held.seek(0)
            return held.read()

        os.dup2(held.fileno(), 2)
        try:
            yield read_log
        finally:
            os.dup2(stderr.fileno(), 2)
            stderr.write(_PROFILER_LOG.sub(b"", read_log()))
