"""Time labelled callables against each other, on the CPU or an accelerator."""

from .devices import default_device
from .measure import compare
from .ranking import Timing
from .results import Comparison, Sweep
from .sweeps import sweep

__all__ = ["Comparison", "Sweep", "Timing", "compare", "default_device", "sweep"]
