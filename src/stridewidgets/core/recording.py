"""The one way to run code and record its steps.

A dispatch mode sees torch's primitives, in backward and inside `matmul` too, and leaves the code on
the paths that it takes unwatched. A call that runs none, such as `contiguous()` on a contiguous
tensor, is no step.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .arrays import held_in
from .frames import owner_of
from .ledger import Ledger
from .primitives import COMPOSITE, describe
from .scope import reach
from .sites import Site
from .trace import Call, Op, Outcome, Value

Around = Callable[[Op, Any, tuple[Any, ...], dict[str, Any]], Any]

_TENSOR = Path(torch._tensor.__file__)


@dataclass
class Trace:
    """A whole run. Only `returned` and `error` can keep a tensor alive."""

    calls: list[Call]
    ops: list[Op]
    returned: object
    results: list[Value]  # the tensors and arrays in `returned`
    error: Exception | None
    failed: Op | None  # the op that raised `error`, if one did
    has_numpy: bool  # then there may be steps that torch did not report
    ledger: Ledger

    @property
    def result(self) -> Value | None:
        """The first tensor returned, or else what the last call made or wrote to."""
        if self.error:
            return None
        if self.results:
            return self.results[0]
        return self.calls[-1].result if self.calls else None

    @property
    def outcome(self) -> Outcome:
        return "error" if self.error else self.result.outcome() if self.result else "new"


def record(
    function: Callable[[], object],
    around: Around | None = None,
    variables: Mapping[str, Any] | None = None,
) -> Trace:
    """Call `function` once. Its error is kept, not raised.

    `around(op, primitive, args, kwargs)` sees each op's live tensors, unrecorded, and must return
    `primitive(*args, **kwargs)`. `variables` are those of code that `function` gives to `eval`.
    """
    recorder = _Recorder(around, sys._getframe())
    ledger = recorder.ledger
    arrays, is_whole, has_numpy = reach(function if variables is None else dict(variables))
    _enter(arrays, ledger)
    ledger.strangers_are_new = True if is_whole else None
    returned = error = None
    try:
        with _eagerly(), recorder:
            returned = function()
    except Exception as raised:
        error = raised
    finally:
        recorder.frame = recorder.outermost = None
    # load_state_dict and its like catch an op's error, and raise their own that quotes it.
    last = recorder.failed
    failed = last if error and last and last.error in str(error) else None
    results = [v for held in held_in(returned) if (v := ledger.value_of(held))]
    for op in recorder.ops:
        if op.name == "detach":  # as numpy() does
            has_numpy |= not {"numpy", "asarray", "array"}.isdisjoint(op.call.site.code.co_names)
        elif op.name == "lift_fresh" and op.outputs and op.outputs[0].memory.is_foreign:
            has_numpy = True
    calls = [each for call in recorder.calls if call.ops for each in _rounds(call)]
    try:
        return Trace(calls, recorder.ops, returned, results, error, failed, has_numpy, ledger)
    finally:
        del error, returned  # the error's traceback holds this frame


class _Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, around: Around | None, outermost: FrameType) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.ledger = Ledger()
        self.calls: list[Call] = []
        self.ops: list[Op] = []
        self.failed: Op | None = None
        self.outermost: FrameType | None = outermost
        self.frame: FrameType | None = None  # that of the last call, with its instruction
        self._instruction = -1
        self._around = around
        self._thread = threading.get_ident()
        self._sites: dict[tuple[int, int], Site] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op would import the compiler, which takes a second

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        # A GPU's backward runs in a thread of its own, with no Python frame.
        frame = sys._getframe().f_back or sys._current_frames()[self._thread]
        passed_through = frame
        while _only_passes_on(frame.f_code.co_filename) and frame.f_back:
            frame = frame.f_back
        is_new = frame is not self.frame or frame.f_lasti != self._instruction
        if is_new and frame.f_code is not _Recorder.__torch_dispatch__.__code__:
            self._begin_call(frame)
        call, primitive, kwargs = self.calls[-1], describe(func), kwargs or {}
        if primitive.name == "detach" and call.ops and call.ops[-1].name != "detach":
            return func(*args, **kwargs)  # autograd is saving a result
        if primitive.is_composite and not types:  # these arrive whole under inference_mode
            with self:
                return func._op_dk(COMPOSITE, *args, **kwargs)
        # torch.tensor and from_numpy hand their finished tensor to lift_fresh.
        given = (*args, *kwargs.values()) if kwargs else args
        inputs = [] if primitive.name == "lift_fresh" else self._values(given)
        if primitive.name == "set_":  # it keeps nothing of the tensor that it is called on
            del inputs[:1]
        node: Any = torch._C._current_autograd_node()
        sequence = torch._C._autograd._get_sequence_nr()
        number = node and node._sequence_nr()
        op = Op(len(self.ops), primitive.name, primitive, call, inputs, sequence, number)
        if node and passed_through.f_code.co_name == "_engine_run_backward":
            call.is_backward = True
        if primitive.writes:
            written = [args[at] if at < len(args) else kwargs.get(n) for at, n in primitive.writes]
            op.targets = self._values(written)
        try:
            result = self._around(op, func, args, kwargs) if self._around else func(*args, **kwargs)
        except Exception as error:
            op.error, self.failed = str(error) or repr(error), op
            op.arguments = [arg for arg in args if _is_plain(arg)]
            self._keep(op)
            raise
        if not primitive.writes:
            op.outputs = self._values(result if type(result) is tuple else (result,), op)
        else:
            self._note_writes(op, written)
        if inputs or op.outputs:
            self._keep(op)
        return result

    def _values(self, things: Sequence[Any], op: Op | None = None) -> list[Value]:
        found = []
        for thing in things:
            if isinstance(thing, torch.Tensor):
                if value := self.ledger.value_of(thing, op):
                    found.append(value)
            elif type(thing) is list and thing and type(thing[0]) is not int:
                found += self._values(thing, op)
        return found

    def _note_writes(self, op: Op, written: Sequence[Any]) -> None:
        before = [target.memory for target in op.targets]
        op.outputs = op.targets = self._values(written)  # `out=` may have resized them
        op.inputs += [target for target in op.targets if target not in op.inputs]
        for target in op.targets:
            maker = target.memory.maker
            # deepcopy and its like allocate, and then fill what they allocated.
            is_filled = op.name == "copy_" and target.nbytes == target.block.nbytes
            is_own = maker and maker.call.user is op.call.user and not op.call.is_direct
            if target.memory not in before or (is_filled and is_own):
                target.memory.maker = op

    def _keep(self, op: Op) -> None:
        self.ops.append(op)
        op.call.ops.append(op)

    def _begin_call(self, frame: FrameType) -> None:
        self.frame, self._instruction = frame, frame.f_lasti
        user: FrameType | None = frame
        while user and user is not self.outermost and owner_of(user.f_code.co_filename) != "user":
            user = user.f_back
        caller = self._site(user) if user and user is not self.outermost else None
        self.calls.append(Call(self._site(frame), caller))

    def _site(self, frame: FrameType) -> Site:
        key = id(frame.f_code), frame.f_lasti  # a site keeps its code, and so that id, alive
        if key not in self._sites:
            self._sites[key] = Site(frame)
        return self._sites[key]


@cache
def _only_passes_on(filename: str) -> bool:
    """Is this torch's Python for `x.split(2)` or `loss.backward()`, each of which is one call?"""
    path = Path(filename)
    return path == _TENSOR or path.parent == _TENSOR.with_name("autograd")


def _enter(arrays: list[tuple[Any, str, bool]], ledger: Ledger) -> None:
    """Note what is there before the run, and let go of it."""
    for tensor, name, is_variable in arrays:
        if value := ledger.value_of(tensor):
            value.memory.name = value.memory.name or name
            value.name = name if is_variable else ""
    arrays.clear()


def _rounds(call: Call) -> Iterator[Call]:
    """Torch does not say where a call ends, so the rounds of a loop arrive as one. They repeat."""
    period = len(call.ops)
    # A library's loops cannot be seen, but a row of like writes is one, as in an optimizer.
    if period > 1 and (call.site.in_loop or (call.ops[-1].targets and call.site.node is None)):
        codes: dict[str, str] = {}
        pattern = "".join(codes.setdefault(op.name, chr(len(codes))) for op in call.ops)
        period = (pattern * 2).index(pattern, 1)
    if period == len(call.ops):
        yield call
        return
    for start in range(0, len(call.ops), period):
        part = Call(call.site, call.user, call.ops[start : start + period])
        for op in part.ops:
            op.call = part
        yield part


def _is_plain(argument: object) -> bool:
    parts = argument if isinstance(argument, list) else [argument]
    return all(isinstance(part, int | torch.dtype) for part in parts)


def _eagerly() -> AbstractContextManager[object]:
    """Have compiled code run as written, without paying a second to import the compiler."""
    in_use = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if in_use else nullcontext()
