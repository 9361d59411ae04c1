"""See, explain and time the memory layout of PyTorch tensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .copies import find_copies as find_copies
    from .exercises import Exercise as Exercise
    from .exercises import exercise as exercise
    from .explanations import explain as explain
    from .layout import Layout as Layout
    from .sharing import shares_memory as shares_memory
    from .timing import compare as compare
    from .timing import default_device as default_device
    from .timing import sweep as sweep
    from .widgets.explore import explore as explore
    from .widgets.predict import drill as drill
    from .widgets.predict import predict as predict
    from .widgets.timing_panel import timing_panel as timing_panel
    from .widgets.walk import walk as walk

# Each name loads on first use, so a script that only explains or times needs no Jupyter package.
_HOMES = {
    "Exercise": "exercises",
    "Layout": "layout",
    "compare": "timing",
    "default_device": "timing",
    "drill": "widgets.predict",
    "exercise": "exercises",
    "explain": "explanations",
    "explore": "widgets.explore",
    "find_copies": "copies",
    "predict": "widgets.predict",
    "shares_memory": "sharing",
    "sweep": "timing",
    "timing_panel": "widgets.timing_panel",
    "walk": "widgets.walk",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register `%%explain`. IPython calls this on `%load_ext stridewidgets`."""
    from .explanations.magic import register

    register(shell)
