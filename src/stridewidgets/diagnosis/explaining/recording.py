"""Run the user's code once under a torch function mode, and write down each call."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from traceback import walk_tb
from types import EllipsisType, FrameType
from typing import Any
from weakref import ref

import numpy as np
import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from ...core.arrays import Array, memory_of
from ...core.snapshots import Snapshot
from ...core.watching import eagerly, held_in
from . import operations as ops
from .spelling import (
    ARRAYS,
    MOST_ITEMS,
    is_function,
    members,
    name_in,
    spell_call,
    user_frame,
    variables,
)
from .trace import Call, Memory, Trace, Value
from .writes import ends_augmented_write, find_target

_PLAIN = int | float | complex | str | range | np.generic | EllipsisType | None
_TORCH_CONSTANTS = torch.dtype | torch.device | torch.memory_format


def record(function: Callable[[], object], scope: dict[str, Any]) -> Trace:
    """Call `function`, whose code sees the variables in `scope`. Its error is kept, not raised."""
    recorder = _Recorder()
    trace = recorder.trace
    trace.words.update(scope)
    recorder.note_arrays(scope | dict(members(scope)))
    scope.clear()  # or it would keep alive what the code deletes
    try:
        with eagerly(), recorder:
            result = function()
    except Exception as error:
        trace.error = error
        if error is not recorder.last_error:
            trace.failed = None
        *_, (innermost, _) = walk_tb(error.__traceback__)
        recorder.note_arrays(variables(innermost))  # from_numpy reports nothing but its error
        del innermost
        _drop_tracebacks(error)
    else:
        trace.failed = None
        trace.results = [value for t in held_in(result) if (value := recorder.value(t))]
    recorder.finish()
    return trace


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.trace = Trace()
        self.last_error: Exception | None = None
        self._values: dict[int, tuple[ref[Any], Value]] = {}
        self._memories: dict[int, Memory] = {}
        self._tokens = count()
        self._namespace: dict[str, Any] = {}
        self._backward_depth = 0

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        op = getattr(func, "__name__", "call").partition(".")[0]
        frame = sys._getframe(1)
        if op == "__get__" and getattr(func.__self__, "__name__", "") in ops.VIEW_ATTRIBUTES:
            op = func.__self__.__name__
        elif op == "untyped_storage" and _is_pickling(frame):
            op = "save"
        elif op in ("__get__", "__set__", "size", "dim", "stride", "numel", "untyped_storage"):
            return func(*args, **kwargs)  # by far the commonest calls, and they read no value
        call = self._begin(func, op, args, kwargs, frame)
        try:
            with ExitStack() as hooks:
                if op in ops.BACKWARDS:
                    self._follow_backward(args[0], hooks)
                result = func(*args, **kwargs)
        except Exception as error:
            if error is not self.last_error:  # else a call inside backward has just failed
                call.outcome, call.error = "error", str(error)
                self._append(call)
                self.trace.failed, self.last_error = call, error
            raise
        self._end(call, result)
        return result

    def value(self, tensor: Array, call: Call | None = None) -> Value | None:
        """What is known of a tensor, or None if it is not stored by strides."""
        try:
            snapshot = Snapshot.of(tensor)
        except (TypeError, ValueError, RuntimeError):
            return None
        seen, known = self._values.get(id(tensor), (None, None))
        same = seen is not None and seen() is tensor
        if same and known and known.snapshot == snapshot and (known.name or not call):
            return known
        # Ids are reused, so an entry counts only while its weak reference is alive.
        owner = memory_of(tensor)[0]
        memory = self._memories.get(id(owner))
        if memory is None or memory.owner() is not owner:
            # torch.load swaps a storage into a fresh tensor, by a call that no mode sees.
            maker = call or (known.memory.maker if same and known else None)
            memory = _adopted(snapshot, call) or Memory(ref(owner), maker)
            self._memories[id(owner)] = memory
        is_array = isinstance(tensor, np.ndarray)
        value = Value(f"_t{next(self._tokens)}_", snapshot, memory, call, is_array=is_array)
        self._values[id(tensor)] = ref(tensor), value
        return value

    def note_arrays(self, scope: dict[str, Any]) -> None:
        """Remember the tensors and arrays in a scope, which torch may never report a call on."""
        for name, held in scope.items():
            if isinstance(held, ARRAYS) and (value := self.value(held)):
                _christen(value, name, at_top_level=False)
                self.trace.outside.append(value)

    def finish(self) -> None:
        """Name the variables that a cell assigned and never used, and let go of everything."""
        for name, held in list(self._namespace.items()):
            seen, value = self._values.get(id(held), (None, None))
            if seen and value and seen() is held and not name.startswith("_"):
                _christen(value, name, at_top_level=True)
        self._namespace, self.last_error = {}, None
        self._values.clear()

    def _begin(
        self, func: Any, op: str, args: tuple[Any, ...], kwargs: dict[str, Any], start: FrameType
    ) -> Call:
        frame, library = user_frame(start)
        scope = variables(frame) if frame else {}
        self.trace.words.update(scope)
        at_top_level = frame is not None and not is_function(frame)
        if frame and at_top_level:
            self._namespace = frame.f_locals
        names: dict[Value, str] = {}
        live = args

        def describe(tensor: Array) -> Value | None:
            is_new = id(tensor) not in self._values or self._values[id(tensor)][0]() is None
            if value := self.value(tensor):
                name = name_in(scope, tensor)
                if is_new and not name:
                    name = name_in(dict(members(scope)), tensor) or self._as_wrapper(value)
                if name:
                    _christen(value, name, at_top_level)
                names[value] = name or value.text
            return value

        if op in ("view", "reshape"):  # torch is about to read these sizes itself
            args = (*args[:1], *(int(a) if _is_size(a) else a for a in args[1:]))
        args = _without_tensors(args, describe)
        kwargs = {key: _without_tensors(arg, describe) for key, arg in kwargs.items()}
        code = spell_call(func, op, args, kwargs, None if library else frame)
        function, line = (frame.f_code.co_qualname, frame.f_lineno) if frame else ("<>", 0)
        call = Call(0, op, args, kwargs, names, code, function.rpartition(">.")[2], line, library)
        call.in_backward = self._backward_depth > 0
        if op in ops.QUIET_COPIES and call.source and live and isinstance(live[0], torch.Tensor):
            base = live[0] if live[0]._base is None else live[0]._base
            call.from_leaf = base.is_leaf and live[0].requires_grad and torch.is_grad_enabled()
        find_target(call, live)
        if self.trace.calls:
            _restore_no_op(call, self.trace.calls[-1])
        return call

    def _as_wrapper(self, value: Value) -> str:
        """The code for a tensor that from_numpy, which no mode sees, made of a known array."""
        start = _start(value.snapshot)
        for array in self.trace.outside:
            if array.is_array and _start(array.snapshot) == start:
                value.memory.name = value.memory.name or array.name
                return f"torch.from_numpy({array.name})"
        return ""

    def _end(self, call: Call, result: object) -> None:
        if call.op == "is_contiguous" and result is False:
            self.trace.suspect = call.source
        if call.op in ("__repr__", "__format__") and call.source:
            self.trace.printed.add(call.source.memory)
        tensors = list(held_in(result))
        values = [value for tensor in tensors if (value := self.value(tensor, call))]
        call.result = values[0] if values else call.target
        for at, value in enumerate(values if isinstance(result, list | tuple) else ()):
            value.suffix = f"[{at}]"
        if ends_augmented_write(call):
            return
        if call.op == "save":
            call.result, call.outcome = call.source, "copy"
            call.code, call.library = f"{call.library or 'pickle.dump'}({call.source}, …)", ""
        elif call.result and call.result.memory.maker is not call:
            call.outcome = "view"
        elif call.op in ops.COPIES and call.source and tensors:
            call.outcome = "copy"
        if call.result or (call.names and (tensors or call.op in ops.READERS)):
            self._append(call)
            for value in call.names:
                if not call.result or value.memory is not call.result.memory or call.op == "save":
                    value.memory.last_read = call.number

    def _append(self, call: Call) -> None:
        call.number = len(self.trace.calls)
        self.trace.calls.append(call)

    def _follow_backward(self, outputs: object, hooks: ExitStack) -> None:
        """Torch suspends the mode for all of backward. Resume it inside hand-written ones."""

        def enter(_: object) -> None:
            self._backward_depth += 1
            self.__enter__()  # type: ignore[no-untyped-call]

        def leave(*_: object) -> None:
            self._backward_depth -= 1
            self.__exit__(None, None, None)  # type: ignore[no-untyped-call]

        # If a backward raises, the engine itself restores the stack of modes.
        hooks.callback(setattr, self, "_backward_depth", self._backward_depth)
        pending: list[Any] = [getattr(tensor, "grad_fn", None) for tensor in held_in(outputs)]
        seen = set()
        while pending:
            node = pending.pop()
            if node is not None and node not in seen:
                seen.add(node)
                pending += [earlier for earlier, _ in node.next_functions]
                if isinstance(node, BackwardCFunction):
                    custom: Any = node
                    hooks.enter_context(custom.register_prehook(enter))
                    hooks.enter_context(custom.register_hook(leave))


def _christen(value: Value, name: str, at_top_level: bool) -> None:
    value.name = value.name or name
    if not value.memory.name:
        value.memory.name, value.memory.at_top_level = name, at_top_level


def _start(snapshot: Snapshot) -> tuple[object, ...]:
    layout = snapshot.layout
    address = snapshot.storage.address + layout.offset * snapshot.itemsize
    return address, layout.shape, layout.strides


def _adopted(snapshot: Snapshot, call: Call | None) -> Memory | None:
    """The memory of an array that torch wrapped in a storage of its own, as as_tensor does."""
    if call and call.source and snapshot.storage.address:
        old = call.source.snapshot.storage
        inside = old.address <= snapshot.storage.address < old.address + old.nbytes
        if inside and old.device == snapshot.storage.device == "cpu" and not call.target:
            return call.source.memory
    return None


def _restore_no_op(call: Call, before: Call) -> None:
    """In x.contiguous().view(...), the first call may return x itself, and so vanish by name."""
    source, same_line = call.source, (call.function, call.line) == (before.function, before.line)
    no_op = before.op in ops.QUIET_COPIES and before.result is before.source
    if source and source is before.result and no_op and same_line and not call.library:
        call.names[source] = before.as_operand


def _is_size(arg: object) -> bool:
    return isinstance(arg, torch.Tensor) and not (
        arg.ndim or arg.is_meta or arg.dtype != torch.long
    )


def _is_pickling(frame: FrameType) -> bool:
    return frame.f_back is not None and frame.f_back.f_code.co_name == "_reduce_ex_internal"


def _without_tensors(arg: Any, describe: Callable[[Array], Value | None]) -> Any:
    """A copy of an argument that keeps none of the user's objects alive."""
    if isinstance(arg, ARRAYS):
        return describe(arg) or object()
    if isinstance(arg, list | tuple):
        if len(arg) > MOST_ITEMS and not isinstance(arg[0], ARRAYS):
            return object()  # data, as for torch.tensor
        items = [_without_tensors(item, describe) for item in arg]
        return items if isinstance(arg, list) else tuple(items)
    if isinstance(arg, slice):
        return slice(*_without_tensors((arg.start, arg.stop, arg.step), describe))
    return arg if isinstance(arg, _PLAIN | _TORCH_CONSTANTS) else object()


def _drop_tracebacks(error: BaseException | None) -> None:
    """A traceback holds every frame's tensors."""
    if error and error.__traceback__:
        error.__traceback__ = None
        if isinstance(error, AttributeError):
            error.obj = None
        for linked in (error.__cause__, error.__context__, *getattr(error, "exceptions", ())):
            _drop_tracebacks(linked)
