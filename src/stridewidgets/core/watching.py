"""What every tool that watches torch calls needs."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch


def held_in(value: object, kinds: Any = torch.Tensor | np.ndarray) -> Iterator[Any]:
    """The things of these kinds in a value, however deep in lists, tuples and dicts."""
    if isinstance(value, kinds):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from held_in(item, kinds)


def eagerly() -> AbstractContextManager[object]:
    """Keep torch.compile from compiling a watcher, without paying a second to import it."""
    in_use = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if in_use else nullcontext()
