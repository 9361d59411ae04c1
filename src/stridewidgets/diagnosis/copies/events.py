"""Read the profiler's tree of events, which is not a stable interface of torch."""

from collections import Counter
from functools import cache, cached_property
from typing import Any

import torch

from ...core.layout import Layout, cached_layout
from .moves import MOVERS, Move, Node, Operand, Piece, Restride

MARK = "stridewidgets::clock"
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


class EventReader:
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
            elif name == MARK:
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

    def piece(self) -> Piece:
        read = (self._restride(e) if e.name == _STRIDED else self._move(e) for e in self._watched)
        half, still_open = len(self._marks) // 2, self._mark_events[-1].parent
        return Piece(
            events=[event for event in read if event],
            host_ns=self._marks[half] - self._marks[half - 1],
            device_ns=self._device_ns.total(),
            open_operation=still_open.name if still_open else None,
        )

    def _restride(self, event: Any) -> Restride | None:
        shape, strides = self._flat(event).concrete_inputs()[1:3]
        if len(shape or ()) != len(strides or ()) or not shape:
            return None
        after = cached_layout(tuple(shape), tuple(strides))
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
        pairs = zip(layouts, tensors, strict=True)
        return Move(
            path=path,
            operands=tuple([Operand(layout, t.dtype, t.device) for layout, t in pairs]),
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
        return tuple(
            [cached_layout(tuple(tensor.sizes), tuple(tensor.strides)) for tensor in tensors]
        )
    except ValueError:
        return ()


def _numbers(arguments: list[Any]) -> tuple[Any, ...]:
    return tuple(tuple(a) if isinstance(a, list) else a for a in arguments if a is not None)


def _middle(event: Any) -> int:
    """The moment furthest from the neighbouring lines, so a small clock error does no harm."""
    return int(event.start_time_ns + event.duration_time_ns // 2)
