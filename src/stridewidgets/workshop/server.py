"""Open a learner's copy of the course in JupyterLab."""

import sys
from collections.abc import Sequence
from pathlib import Path

from jupyter_server import serverapp
from jupyterlab.labapp import LabApp
from traitlets.config.loader import KVArgParseConfigLoader

from .course import START, copy_course


def serve(folder: Path, jupyter_options: Sequence[str]) -> None:
    """Copy the course and serve it until JupyterLab is shut down."""
    # Jupyter's own parser knows which options take a value, and what each short form sets.
    parser = KVArgParseConfigLoader(
        list(jupyter_options),
        aliases={**serverapp.aliases, **LabApp.aliases},
        flags={**serverapp.flags, **LabApp.flags},
    )
    given = parser.load_config()
    if parser.extra_args:
        sys.exit(f"Put the folder first: stridewidgets lab {parser.extra_args[0]} [OPTIONS]")
    print(copy_course(folder), flush=True)
    defaults = {
        ("ServerApp", "root_dir"): folder.resolve(),
        ("ServerApp", "allow_root"): True,  # a container or a rented GPU often has no other user
        ("LabApp", "default_url"): f"/lab/tree/{START}",
        ("ServerApp", "jpserver_extensions"): "stridewidgets.workshop.saving=True",
    }
    ours = [
        f"--{owner}.{name}={value}"
        for (owner, name), value in defaults.items()
        if name not in given[owner]
    ]
    LabApp.launch_instance([*ours, *jupyter_options])
