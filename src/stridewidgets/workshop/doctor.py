"""Check that this machine can run the course, and say how to mend what cannot.

Each check imports what it needs, so that a broken package fails one check and not the doctor.
"""

import platform
import shutil
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from textwrap import indent

from ..core.outputs import PNG, WIDGET_VIEW


def examine() -> bool:
    """Print one line for each check. True if all of them pass."""
    failures = 0
    for name, check, remedy in _CHECKS:
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except Exception as error:  # whatever went wrong is the finding
            failures += 1
            cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
            print(f"FAIL  {name}: {cause}\n{indent(remedy, ' ' * 6)}", flush=True)
    print(f"{failures} of {len(_CHECKS)} checks failed." if failures else "Ready for the course.")
    return not failures


def _versions() -> str:
    from packaging.requirements import Requirement

    installed, faults = {}, []
    for need in map(Requirement, metadata.requires("stridewidgets") or ()):
        if need.marker:  # an extra
            continue
        try:
            installed[need.name] = found = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            faults.append(f"{need} is not installed")
        else:
            if not need.specifier.contains(found, prereleases=True):
                faults.append(f"{need} is needed, not {found}")
    if faults:
        raise RuntimeError("; ".join(faults))
    shown = (f"{name} {installed[name]}" for name in ("torch", "jupyterlab", "anywidget"))
    return ", ".join([f"Python {platform.python_version()}", *shown])


def _course() -> str:
    from .course import SOURCE, START, lessons
    from .running import read

    if SOURCE / START not in lessons():
        raise RuntimeError(f"{SOURCE / START} is missing")
    return f"{len([read(lesson) for lesson in lessons()])} notebooks"


def _device() -> str:
    import torch

    from ..timing import default_device

    device = default_device()
    torch.ones(2, 3, device=device).t().contiguous().sum().item()  # a wrong build fails only here
    if device.type != "cpu":
        return str(device)
    unused = (
        "; nvidia-smi is here, but this torch sees no GPU" if shutil.which("nvidia-smi") else ""
    )
    return f"cpu, which is enough for every lesson{unused}"


def _front_end() -> str:
    from jupyter_core.paths import jupyter_path
    from jupyterlab.commands import get_app_dir
    from jupyterlab_server.config import get_page_config

    page = get_page_config(jupyter_path("labextensions"), f"{get_app_dir()}/settings")
    installed = {extension["name"] for extension in page["federated_extensions"]}
    needed = ("@jupyter-widgets/jupyterlab-manager", "anywidget")
    for name in needed:
        if name not in installed:
            raise RuntimeError(f"JupyterLab cannot find the extension {name}")
        if name in page["disabledExtensions"]:
            raise RuntimeError(f"the extension {name} is disabled")
    return " and ".join(needed) + " are enabled"


def _walk() -> str:
    from nbformat.v4 import new_code_cell, new_notebook

    from .running import run
    from .saving import freeze

    cell = new_code_cell("import torch, stridewidgets as sw; sw.walk(torch.eye(2, 3).t())")
    notebook = new_notebook(cells=[cell])
    run(notebook, Path())
    shown = notebook.cells[0].outputs[-1].get("data", {})
    if WIDGET_VIEW not in shown:
        raise RuntimeError("the kernel showed no widget")
    freeze(notebook)
    if PNG not in shown:
        raise RuntimeError("the walk could not be saved as a picture")
    return "a notebook kernel drew one, and it saves as a picture"


def _timing() -> str:
    import torch

    from ..timing import compare, default_device

    x = torch.ones(256, 256, device=default_device())
    medians = compare({"view": lambda: x.t(), "copy": lambda: x.t().contiguous()}).medians
    return ", ".join(f"{label} {seconds * 1e6:.1f} us" for label, seconds in medians.items())


_PYTHON = f'"{sys.executable}"' if " " in sys.executable else sys.executable
_CHECKS: tuple[tuple[str, Callable[[], str], str], ...] = (
    ("versions", _versions, f"Install what is named: {_PYTHON} -m pip install --upgrade NAME"),
    ("course", _course, "Install stridewidgets again from its wheel or repository."),
    (
        "device",
        _device,
        "Install a torch built for this machine: https://pytorch.org/get-started/locally/\n"
        "Or use the CPU: set CUDA_VISIBLE_DEVICES=-1.",
    ),
    (
        "widget front end",
        _front_end,
        f"If missing: {_PYTHON} -m pip install --force-reinstall --no-deps anywidget "
        "jupyterlab_widgets\nIf disabled: jupyter labextension enable NAME",
    ),
    (
        "walk",
        _walk,
        "Mend any failure above. Then see that `jupyter kernelspec list` has python3 in this\n"
        f"environment; to put it there: {_PYTHON} -m ipykernel install --sys-prefix",
    ),
    ("timing", _timing, "Mend the device first. If it passes, install stridewidgets again."),
)
