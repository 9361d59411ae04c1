"""Record the operations that move data. Every use of torch's unstable interfaces is here."""

import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from time import perf_counter_ns
from traceback import walk_stack
from typing import Any, NamedTuple

import torch

from ...core.layout import Layout

# These move data without `copy_`.
SHUFFLES = {"pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "native_channel_shuffle"}
PADS = {f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)}
MOVERS = {"cat", "flip", "roll", "gather", "index_select", "im2col", *SHUFFLES, *PADS}
# The Python functions through which a module runs, and code that Inductor generated.
MODULE_CALL = "Module._call_impl"
COMPILED_CALLS = {"CompiledFxGraph.__call__", "AOTICompiledModel.__call__"}

_AUTOGRAD: Any = torch.autograd  # its private names have no types
_CUDA: Any = torch.cuda
_WATCHED = {f"aten::{name}" for name in ("copy_", *MOVERS)}
# These are frequent and never copy.
_LEAVES = {
    f"aten::{name}"
    for name in (
        "empty", "empty_like", "empty_strided", "as_strided", "view", "_reshape_alias", "t",
        "transpose", "permute", "select", "slice", "expand", "squeeze", "unsqueeze", "unflatten",
        "detach", "resolve_conj", "zero_",
    )
}  # fmt: skip
_NODE = "autograd::engine::evaluate_function: "
_STRIDED = "aten::as_strided"  # nearly every view is made by it
_VIEW = "aten::_unsafe_view"  # reshape and flatten apply it to the clone that they just made
_MARK = "stridewidgets::clock"
_CALLS_BACK = re.compile(r"torch\.(autograd|_dynamo|_functorch|_inductor|_library|_ops|jit)\b")
_PROFILER_LOG = re.compile(rb"(?m)^([A-Z]+:\d{4}-\d\d-\d\d |.* profiler_kineto\.cpp:).*\n")

_layout = lru_cache(maxsize=1024)(Layout)  # a model meets the same few layouts again and again


class Operand(NamedTuple):
    layout: Layout
    dtype: torch.dtype
    device: torch.device


class Node(NamedTuple):
    """The step of a backward pass in which something happened."""

    moment: int  # when it began
    number: int | None  # of the node whose forward line is to blame; None if another thread's


class Move(NamedTuple):
    """One call of `copy_` or of a data mover. Moments are on the `perf_counter_ns` clock."""

    path: tuple[str, ...]  # the operations in progress, outermost first, ending with this one
    operands: tuple[Operand, ...]
    arguments: tuple[Any, ...]  # a mover's numbers, and its tuples of them
    reshaped_to: tuple[int, ...] | None  # the shape of a view taken straight after the copy
    address: int  # of the storage that `copy_` read; 0 where there is none
    given: tuple[Layout, ...]  # the tensors that the outermost operation was given
    sources: tuple[int, ...]  # which of those lie in that storage
    host_ns: int
    device_ns: int
    moment: int
    node: Node | None


class Restride(NamedTuple):
    """A view that the forward code asked for, and that is not contiguous."""

    operation: str
    before: Layout
    after: Layout
    moment: int


class Trace(NamedTuple):
    events: list[Move | Restride]  # in order
    host_ns: int
    device_ns: int
    open_operation: str | None  # one that had begun and not ended


def next_node() -> int:
    """The number that autograd will give to this thread's next node."""
    return _AUTOGRAD._get_sequence_nr()  # type: ignore[no-any-return]


def never_compile(*functions: Callable[..., Any]) -> None:
    """Keep torch.compile away from these and all that they call, without importing it."""
    with _unstable():
        frames: Any = torch._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        for function in functions:
            frames.set_code_exec_strategy(function.__code__, skip)


def may_restart() -> bool:
    """False in the known places where an operation is in progress while Python runs."""
    if _CUDA.is_initialized() and _CUDA.is_current_stream_capturing():
        return False
    return not any(
        _CALLS_BACK.match(str(frame.f_globals.get("__name__")))
        or frame.f_code.co_name == "__torch_dispatch__"
        for frame, _ in walk_stack(sys._getframe())
    )


class Profiler:
    """Torch's profiler, kept quiet, with a mark at each end that ties its clock to Python's."""

    def __init__(self) -> None:
        # Starting CUDA here would cost a program that never uses it seconds and device memory.
        self._device = "cuda" if _CUDA.is_initialized() else None
        self._profile: Any = None

    def start(self) -> None:
        with _unstable():
            next_node()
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
            # First, so that an interrupt during the slow part cannot leave torch's flag set.
            _AUTOGRAD.profiler._run_on_profiler_stop()
            if _AUTOGRAD._profiler_enabled():
                self._marks += self._mark()
                with _quiet():
                    self._profile.__exit__(None, None, None)
                results, self._profile = self._profile.kineto_results, None
                reader = _Reader(results, self._marks, self._device)
                if reader.is_whole:
                    return reader.trace()
        raise RuntimeError(
            "another profiler ran inside the find_copies block and discarded its recording, "
            "because torch runs one profiler at a time: move that profiler outside the block"
        )

    def _begin(self) -> bool:
        """False if a scheduled profiler is warming up. Recording then would crash it later."""
        if self._device:
            _CUDA.synchronize()  # earlier work must not count towards the block's time
        self._profile = _AUTOGRAD.profiler.profile(
            record_shapes=True, use_kineto=True, use_device=self._device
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
            # Leave out `record_function`, whose ranges could stay open across a restart.
            scopes = {torch._C._profiler.RecordScope.FUNCTION}
            scopes.add(torch._C._profiler.RecordScope.BACKWARD_FUNCTION)
            _AUTOGRAD.profiler._run_on_profiler_start()
            _AUTOGRAD._enable_profiler(
                self._profile.config(), self._profile.kineto_activities, scopes
            )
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

    def __init__(self, results: Any, marks: list[int], device: str | None) -> None:
        self._results, self._marks, self._device = results, marks, device
        self._mark_events: list[Any] = []
        self._watched: list[Any] = []
        self._producers: dict[int, Any] = {}
        self._views: dict[int, Any] = {}
        self._last_node: dict[int, Any] = {}
        self._previous = ""
        self._visit(results.experimental_event_tree(), is_forward=True)
        self.is_whole = len(self._mark_events) == len(marks)

    def _visit(self, events: list[Any], is_forward: bool, in_view: bool = False) -> None:
        """`is_forward` holds outside every operation and every node of a backward pass."""
        for event in events:
            previous, name = self._previous, event.name
            self._previous = name
            is_view = in_view or (is_forward and _returns_view(name))
            if name in _LEAVES and not is_view:
                continue
            if name in _WATCHED or name == _STRIDED:
                self._watched.append(event)
            elif name == _VIEW and previous == "aten::copy_":
                self._views[self._watched[-1].correlation_id] = event
            elif name == _MARK:
                self._mark_events.append(event)
            elif name.startswith(_NODE):
                # AccumulateGrad has no forward operation. It runs straight after the node that
                # produced its gradient, whose forward line is the one that used the parameter.
                if not name.endswith("AccumulateGrad"):
                    self._last_node[event.start_tid] = event
                self._producers[event.correlation_id] = self._last_node.get(event.start_tid, event)
            # Whatever a copy does inside is part of that one copy.
            if name != "aten::copy_" and (children := event.children):
                is_outside = is_forward and not name.startswith(("aten::", _NODE))
                self._visit(children, is_outside, is_view)

    def trace(self) -> Trace:
        read = (self._restride(e) if e.name == _STRIDED else self._move(e) for e in self._watched)
        half, still_open = len(self._marks) // 2, self._mark_events[-1].parent
        return Trace(
            events=[event for event in read if event],
            host_ns=self._marks[half] - self._marks[half - 1],
            device_ns=self._device_ns.total(),
            open_operation=still_open.name if still_open else None,
        )

    def _restride(self, event: Any) -> Restride | None:
        shape, strides = self._flat(event).concrete_inputs()[1:3]
        if len(shape or ()) != len(strides or ()) or not shape:
            return None
        after = _layout(tuple(shape), tuple(strides))
        if after.is_contiguous:
            return None
        path, call, _ = _path(event)
        before = _layouts(_tensors(call))
        moment = self._moment(_middle(event))
        return Restride(path[0], before[0], after, moment) if before else None

    def _move(self, event: Any) -> Move | None:
        tensors = _tensors(event)
        layouts = _layouts(tensors)
        if not layouts or (event.name == "aten::copy_" and not layouts[0].shape):
            return None  # torch casts every Python number that meets a tensor
        path, call, node = _path(event)
        is_copy, view = path[-1] == "copy_", self._views.get(event.correlation_id)
        address = (is_copy and tensors[-1].storage_data_ptr) or 0
        # In backward, the call is the node itself, which is given the gradients. A hook's is not.
        given = _tensors(call) if address and not (node and call.name.startswith("aten::")) else []
        # The clone is what a program without the copy would save: it includes the allocation.
        timed = event.parent if path[-2:] == ("clone", "copy_") else event
        return Move(
            path=path,
            operands=tuple(
                [
                    Operand(layout, t.dtype, t.device)
                    for layout, t in zip(layouts, tensors, strict=True)
                ]
            ),
            arguments=() if is_copy else _numbers(self._flat(event).concrete_inputs()),
            reshaped_to=tuple(self._flat(view).concrete_inputs()[1]) if view else None,
            address=address,
            given=_layouts(given),
            sources=tuple(at for at, t in enumerate(given) if t.storage_data_ptr == address),
            host_ns=timed.duration_time_ns,
            device_ns=self._on_device(timed) if self._device_ns else 0,
            moment=self._moment(_middle(event)),
            node=self._node(node) if node else None,
        )

    def _node(self, event: Any) -> Node:
        producer = self._producers[event.correlation_id]
        is_ours = self._flat(producer).fwd_thread_id() == self._mark_events[0].start_tid
        number = producer.extra_fields.sequence_number if is_ours else None
        return Node(self._moment(event.start_time_ns), number)

    @cached_property
    def _flat_events(self) -> list[Any]:
        """The same events as a list. The tree lacks list arguments, threads and kernel times."""
        return list(self._results.events())

    @cached_property
    def _flat_by_id(self) -> dict[int, Any]:
        events = self._flat_events
        if self._device:  # its events have ids of their own, which clash with those of operations
            events = [event for event in events if event.name().startswith(("aten::", _NODE))]
        return {event.correlation_id(): event for event in events}

    def _flat(self, event: Any) -> Any:
        return self._flat_by_id[event.correlation_id]

    @cached_property
    def _device_ns(self) -> Counter[int]:
        """The time of the kernels that each operation launched."""
        times: Counter[int] = Counter()
        for event in self._flat_events if self._device else ():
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


@cache
def _returns_view(name: str) -> bool:
    schemas = torch._C._jit_get_schemas_for_operator(name) if name.startswith("aten::") else []
    aliases = (result.alias_info for schema in schemas for result in schema.returns)
    return any(alias and not alias.is_write for alias in aliases)


def _path(event: Any) -> tuple[tuple[str, ...], Any, Any]:
    """The operations around an event, outermost first; the outermost call; its backward node."""
    path: tuple[str, ...] = ()
    call = inner = event
    while event:
        name = event.name
        if name.startswith(_NODE):
            return (name.removeprefix(_NODE).rpartition("::")[2], *path), inner, event
        if name.startswith("aten::"):
            path, call = (name.removeprefix("aten::"), *path), event
        inner, event = event, event.parent
    return path, call, None


def _tensors(event: Any) -> list[Any]:
    inputs, flat = event.extra_fields.inputs, []
    for value in inputs[:1] if event.name == "aten::cat" else inputs:  # `out` is not joined
        flat += value if type(value) is list else [value]
    return [value for value in flat if type(value) is torch._C._profiler._TensorMetadata]


def _layouts(tensors: list[Any]) -> tuple[Layout, ...]:
    """None at all if a sparse or nested tensor is among them."""
    try:
        return tuple([_layout(tuple(tensor.sizes), tuple(tensor.strides)) for tensor in tensors])
    except ValueError:
        return ()


def _numbers(arguments: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(a) if isinstance(a, list) else a for a in arguments if a is not None)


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
