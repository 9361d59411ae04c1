"""What a timing found, as values and as text."""

import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..core.wording import counted, format_bytes
from .formats import aligned, format_number, format_ratio, format_seconds

CHART_WIDTH = 700


@dataclass(frozen=True)
class Timing:
    """One case, in seconds per call. Half of its samples lie between `low` and `high`."""

    label: str
    median: float
    low: float
    high: float
    unsynchronised: float  # what a stopwatch reads if it does not wait for the device
    samples: int
    nbytes: int | None
    device: str
    operations: str  # the names of the torch functions that it calls
    largest: int  # its largest tensor, in bytes

    @property
    def gb_per_second(self) -> float | None:
        return self.nbytes / self.median / 1e9 if self.nbytes else None


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(ABC):
    """What a comparison and a sweep share: their conditions, their recording and their display."""

    date: str | None = None  # only a recording has one
    experiment: str | None = None  # the name that the recording script stores it under
    recording: Self | None = field(default=None, compare=False)

    @property
    @abstractmethod
    def parts(self) -> Sequence["Comparison"]: ...

    @abstractmethod
    def table(self) -> str: ...

    @property
    def all_timings(self) -> list[Timing]:
        return [timing for part in self.parts for timing in part.timings]

    @property
    def device(self) -> str:
        """Where the work ran. When the cases differ, each is named with its own device."""
        places = list(dict.fromkeys(timing.device for timing in self.all_timings))
        return places[0] if len(places) == 1 else "mixed devices"

    def title(self, timing: Timing) -> str:
        return str(timing.label) + ("" if timing.device == self.device else f" [{timing.device}]")

    @property
    def heading(self) -> str:
        verb = f"Recorded {self.date}" if self.date else "Measured"
        return f"{verb} on {self.device}"

    @property
    def conditions(self) -> list[str]:
        first = self.parts[0]
        largest = max(timing.largest for timing in self.all_timings)
        size = [f"tensors up to {format_bytes(largest)}"] if largest else []
        return [f"torch {first.torch_version}", counted(first.threads, "CPU thread"), *size]

    def with_recording(self, experiment: str) -> Self:
        """Show the course's recording of this experiment too, unless the cases were changed."""
        from .recordings import recording_of

        return replace(self, experiment=experiment, recording=recording_of(experiment, self))

    def __repr__(self) -> str:
        text = f"{self.heading} ({', '.join(self.conditions)})\n{self.table()}"
        return f"{text}\n\n{self.recording}" if self.recording else text

    def png(self) -> bytes:
        """The chart, at twice the size at which a notebook shows it."""
        from .charts import png  # matplotlib is slow to import, and text does not need it

        return png(self)

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, Any]]:
        data = {"text/plain": repr(self), "image/png": base64.b64encode(self.png()).decode()}
        return data, {"image/png": {"width": CHART_WIDTH, "alt": repr(self)}}


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Cases timed together. `beaten` are those that the fastest one clearly beat."""

    timings: tuple[Timing, ...]
    ceilings: tuple[Timing, ...]
    beaten: tuple[str, ...]
    threads: int
    torch_version: str

    @property
    def parts(self) -> Sequence["Comparison"]:
        return [self]

    @property
    def medians(self) -> dict[str, float]:
        """Seconds per call, by label."""
        return {timing.label: timing.median for timing in self.timings}

    @property
    def fastest(self) -> Timing:
        return min(self.timings, key=lambda timing: timing.median)

    @property
    def ratios(self) -> dict[str, float]:
        """Each median over the smallest, by label."""
        return {label: median / self.fastest.median for label, median in self.medians.items()}

    @property
    def winner(self) -> str | None:
        """The label that is clearly faster than all others, or None when the data cannot tell."""
        return self.fastest.label if 0 < len(self.beaten) == len(self.timings) - 1 else None

    @property
    def verdict(self) -> str:
        if len(self.timings) == 1:
            returns, done = map(format_seconds, (self.fastest.unsynchronised, self.fastest.median))
            return f"a call returns after {returns}, and its work is done after {done}"
        if not self.beaten:
            return "no clear difference"
        if self.winner is None:
            level = [f"“{label}”" for label in self.medians if label not in self.beaten]
            return f"no clear difference between {', '.join(level[:-1])} and {level[-1]}"
        runner_up = min(self.beaten, key=self.medians.__getitem__)
        ratio = format_ratio(self.ratios[runner_up])
        return f"“{self.winner}” is {ratio} as fast as “{runner_up}”"

    def rows(self) -> list[list[str]]:
        """A header, then the label and figures of each case and each ceiling."""
        rows = [["", "median", "spread", "ratio", "GB/s"]]
        for timing in self.timings + self.ceilings:
            is_case = len(rows) <= len(self.timings)
            rate = timing.gb_per_second
            rows.append(
                [
                    self.title(timing) + ("" if is_case else " (ceiling)"),
                    format_seconds(timing.median),
                    f"±{(timing.high - timing.low) / 2 / timing.median:.0%}",
                    format_ratio(timing.median / self.fastest.median) if is_case else "",
                    format_number(rate) if rate else "",
                ]
            )
        return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]

    def table(self) -> str:
        return f"{aligned(self.rows())}\n{self.verdict}"


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    """A comparison for each value of the quantity called `name`."""

    name: str
    values: tuple[Any, ...]
    comparisons: tuple[Comparison, ...]

    @property
    def parts(self) -> Sequence[Comparison]:
        return self.comparisons

    @property
    def medians(self) -> dict[str, list[float]]:
        """Seconds per call at each value, by label; NaN where a value had no such case."""
        labels = dict.fromkeys(timing.label for timing in self.all_timings)
        return {
            label: [part.medians.get(label, math.nan) for part in self.parts] for label in labels
        }

    @property
    def heading(self) -> str:
        done, total = len(self.comparisons), len(self.values)
        return super().heading + (f": {done} of {total} values done" if done < total else "")

    def table(self) -> str:
        rows = []
        for value, part in zip(self.values, self.comparisons, strict=False):
            figures = {timing.label: _time_and_rate(timing) for timing in part.timings}
            winner = "no clear difference" if part.winner is None else part.winner
            rows.append(
                [
                    str(value),
                    *(figures.get(label, "") for label in self.medians),
                    "; ".join(map(_time_and_rate, part.ceilings)),
                    part.device if part.device != self.device else "",
                    str(winner) if len(part.timings) > 1 else "",
                ]
            )
        header = [self.name, *map(str, self.medians), "dense copy (ceiling)", "device", "fastest"]
        columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
        return aligned(list(zip(*columns, strict=True)))


def _time_and_rate(timing: Timing) -> str:
    rate = timing.gb_per_second
    return format_seconds(timing.median) + (f", {format_number(rate)} GB/s" if rate else "")
