"""Take the samples, and decide whether they show a winner."""

import math
import random
import statistics
import timeit
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from time import perf_counter

import torch

from .devices import CPU, accelerators, device_name, existing_device
from .probe import Probe
from .ranking import MARGIN, Timing
from .results import Comparison

Cases = Mapping[str, Callable[[], object]]
Bytes = int | Mapping[str, int] | None

MIN_SAMPLES = 7
LOOKS = 3  # the budget is spent in this many parts, and only while the verdict is in doubt
# A sample is short, so that most escape the scheduler, yet long beside the wait for a device.
SAMPLE_SECONDS = 0.001
ACCELERATOR_SAMPLE_SECONDS = 0.005
CACHE_MATTERS_SECONDS = 0.005  # a longer call spends little of its time refilling the cache
MOST_REFILL_CALLS = 10  # a large cache gives up the previous case's tensors only gradually
LARGEST_CEILING = 512 << 20  # bytes moved: well past a GPU's cache


def compare(
    cases: Cases,
    *,
    nbytes: Bytes = None,
    seconds: float = 0.6,
    threads: int = 1,
    device: torch.device | str | None = None,
) -> Comparison:
    """Time labelled callables against each other, on whichever device their tensors are.

    `nbytes` is what one call reads plus writes, and adds GB/s. `seconds` is the budget for all
    cases together; a clear result takes a third of it. `device` insists that the work runs there.

    >>> x = torch.ones(500, 500)
    >>> result = compare({"view": lambda: x.t(), "copy": lambda: x.t().contiguous()})
    >>> list(result.medians), result.device
    (['view', 'copy'], 'CPU')
    """
    _check(cases, seconds, threads)
    declared = _declared_bytes(cases, nbytes)
    wanted = None if device is None else existing_device(device)
    with _thread_count(threads):
        samplers = [
            _Sampler(label, case, declared.get(label), wanted) for label, case in cases.items()
        ]
        ceilings = _dense_copies(samplers)
        for _ in range(LOOKS):
            _interleave(samplers + ceilings, seconds / LOOKS)
            fastest, *others = sorted(samplers, key=_Sampler.median)
            beaten = [other for other in others if beats(fastest.samples, other.samples)]
            behind = [other for other in others if other.median() > MARGIN**2 * fastest.median()]
            if set(behind) <= set(beaten):
                break
    return Comparison(
        timings=tuple(sampler.timing() for sampler in samplers),
        ceilings=tuple(sampler.timing() for sampler in ceilings),
        beaten=tuple(other.label for other in beaten),
        threads=threads,
        torch_version=str(torch.__version__),
    )


def beats(ours: list[float], theirs: list[float]) -> bool:
    """Were we ahead by the margin in more rounds than luck explains? A sign test, at about 1%."""
    wins = sum(our * MARGIN < their for our, their in zip(ours, theirs, strict=True))
    return wins >= len(ours) / 2 + 1.3 * math.sqrt(len(ours))


class _Sampler:
    """One case, warmed up, and its samples in seconds per call."""

    def __init__(
        self,
        label: str,
        case: Callable[[], object],
        nbytes: int | None,
        wanted: torch.device | None,
    ) -> None:
        self.label, self.nbytes = label, nbytes
        with _blaming(label):
            self.seen = Probe(case)
        self.devices = sorted(self.seen.devices or [wanted or CPU], key=str)
        if wanted and wanted not in self.devices:
            raise ValueError(
                f"case {label!r} runs on {' and '.join(map(str, self.devices))}, not on {wanted}: "
                f"make its tensors with device='{wanted}', or leave device out"
            )
        self.queues = accelerators(self.devices)
        self.timer = timeit.Timer(case, timer=perf_counter)
        self.samples: list[float] = []
        self.returns: list[float] = []
        self.calls, before = 1, 0
        while self.calls > 2 * before:
            before = self.calls
            self.sample()
        self.samples, self.returns = [], []

    def clock(self) -> float:
        """The time once all queued work is done."""
        for device in self.queues:
            torch.accelerator.synchronize(device)
        return perf_counter()

    def sample(self) -> None:
        with _blaming(self.label):
            # Otherwise the cache holds the previous case's tensors, and favours those who share.
            if self.samples and self.samples[-1] < CACHE_MATTERS_SECONDS:
                refill = math.ceil(CACHE_MATTERS_SECONDS / self.samples[-1])
                self.timer.timeit(min(refill, MOST_REFILL_CALLS))
            start = self.clock()
            self.returns.append(max(self.timer.timeit(self.calls) / self.calls, 1e-9))
            each = max((self.clock() - start) / self.calls, 1e-9)
        self.samples.append(each)
        # Refit every time: a slow start (a compilation, a busy moment) must not fix the count.
        length = ACCELERATOR_SAMPLE_SECONDS if self.queues else SAMPLE_SECONDS
        self.calls = min(math.ceil(length / each), 10 * self.calls)

    def median(self) -> float:
        return statistics.median(self.samples)

    def timing(self) -> Timing:
        low, median, high = statistics.quantiles(self.samples, method="inclusive")
        return Timing(
            label=self.label,
            median=median,
            low=low,
            high=high,
            unsynchronised=statistics.median(self.returns),
            samples=len(self.samples),
            nbytes=self.nbytes,
            device=" + ".join(map(device_name, self.devices)),
            operations=" ".join(sorted(self.seen.operations)),
            largest=self.seen.largest,
        )


def _interleave(samplers: list[_Sampler], seconds: float) -> None:
    """Each round samples every case once, so that a slow spell falls on all alike."""
    shuffler, deadline = random.Random(0), perf_counter() + seconds
    least = len(samplers[0].samples) + MIN_SAMPLES
    while len(samplers[0].samples) < least or perf_counter() < deadline:
        for sampler in shuffler.sample(samplers, len(samplers)):
            sampler.sample()


def _dense_copies(samplers: list[_Sampler]) -> list[_Sampler]:
    """On each device with declared bytes, a plain copy that moves as many."""
    most: dict[torch.device, int] = {}
    for sampler in samplers:
        device, *others = sampler.devices
        if sampler.nbytes and not others and device.type != "meta":
            most[device] = min(max(most.get(device, 2), sampler.nbytes), LARGEST_CEILING)
    return [_dense_copy(nbytes, device) for device, nbytes in most.items()]


def _dense_copy(nbytes: int, device: torch.device) -> _Sampler:
    with _blaming("dense copy"):
        source, target = torch.ones(2, math.ceil(nbytes / 8), dtype=torch.float32, device=device)
    return _Sampler("dense copy", lambda: target.copy_(source), 2 * source.nbytes, device)


@contextmanager
def _thread_count(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(threads)
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise RuntimeError(
            f"case {label!r} ran out of memory: use smaller tensors, or delete unused ones"
        ) from error
    except Exception as error:
        raise RuntimeError(f"case {label!r} raised {type(error).__name__}: {error}") from error


def _check(cases: object, seconds: object, threads: object) -> None:
    example = '{"view": lambda: x.t(), "copy": lambda: x.clone()}'
    if not isinstance(cases, Mapping):
        raise TypeError(f"cases must be a dict such as {example}, got {type(cases).__name__}")
    if not cases:
        raise ValueError(f"there are no cases to time: pass a dict such as {example}")
    for label, case in cases.items():
        if not callable(case):
            raise TypeError(
                f"case {label!r} is a {type(case).__name__}, which has been computed already: "
                "put `lambda:` before the expression, so that it can be run many times"
            )
    if not (isinstance(seconds, Real) and 0 <= float(seconds) < math.inf):
        raise ValueError(f"seconds must be a finite number, 0 or more, got {seconds!r}")
    if not (isinstance(threads, int) and threads > 0):
        raise ValueError(f"threads must be a whole number, 1 or more, got {threads!r}")


def _declared_bytes(cases: Cases, nbytes: Bytes) -> dict[str, int]:
    if nbytes is None:
        return {}
    declared = nbytes if isinstance(nbytes, Mapping) else dict.fromkeys(cases, nbytes)
    for label, count in declared.items():
        if label not in cases:
            raise ValueError(f"nbytes names {label!r}, but the cases are {list(cases)}")
        if not (isinstance(count, Integral) and count >= 0):
            raise ValueError(
                f"nbytes must be a whole number, 0 or more, such as 2 * x.nbytes, got {count!r}"
            )
    return {label: int(count) for label, count in declared.items()}
