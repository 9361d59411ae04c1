"""What every tool that watches torch calls needs."""

import sys
from contextlib import AbstractContextManager, nullcontext

import torch

from .arrays import held_in as held_in


def eagerly() -> AbstractContextManager[object]:
    """Keep torch.compile from compiling a watcher, without paying a second to import it."""
    in_use = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if in_use else nullcontext()
