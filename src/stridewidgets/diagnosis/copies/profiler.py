"""Start and stop torch's profiler. This and `events` hold every use of its unstable interfaces."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter_ns
from traceback import walk_stack
from typing import Any

import torch

from .events import MARK, EventReader
from .moves import Piece

# The Python functions through which a module runs, and code that Inductor generated.
MODULE_CALL = "Module._call_impl"
COMPILED_CALLS = {"CompiledFxGraph.__call__", "AOTICompiledModel.__call__"}

_AUTOGRAD: Any = torch.autograd  # its private names have no types
_CUDA: Any = torch.cuda
_CALLS_BACK = re.compile(r"torch\.(autograd|_dynamo|_functorch|_inductor|_library|_ops|jit)\b")
_PROFILER_LOG = re.compile(rb"(?m)^([A-Z]+:\d{4}-\d\d-\d\d |.* profiler_kineto\.cpp:).*\n")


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
    # A custom Function turns this off for its forward, which on torch 2.16 leaves no other sign.
    if not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()):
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
            self._marker = torch._C._profiler._RecordFunctionFast(MARK)
            is_busy = _AUTOGRAD._profiler_enabled() or _AUTOGRAD.profiler._is_profiler_enabled
            if is_busy or not self._begin():
                raise RuntimeError(
                    "find_copies cannot start inside another profiler or find_copies block, "
                    "because torch runs one profiler at a time: move it outside that block"
                )
        self._marks = self._mark()

    def stop(self) -> Piece:
        with _unstable():
            # First, so that an interrupt during the slow part cannot leave torch's flag set.
            _AUTOGRAD.profiler._run_on_profiler_stop()
            if _AUTOGRAD._profiler_enabled():
                self._marks += self._mark()
                with _quiet():
                    self._profile.__exit__(None, None, None)
                results, self._profile = self._profile.kineto_results, None
                reader = EventReader(results, self._marks, self._device)
                if reader.is_whole:
                    return reader.piece()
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
