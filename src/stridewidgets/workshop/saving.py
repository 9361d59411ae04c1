"""Make a notebook's outputs readable once its kernel has gone.

A saved widget view reopens as "model not found", and JupyterLab hides SVG in a notebook that it
does not trust. So the view is dropped, and each SVG gets a PNG twin. This module is also the
Jupyter server extension that does so on every save.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

from ..core.outputs import LATEST, OURS, PNG, SVG, WIDGET_VIEW

_ZOOM = 1.5  # sharp enough on a dense screen, and a quarter smaller than at 2
_LARGEST = 10_000_000  # pixels before zooming; a learner's own SVG can be any size
_LENGTH = r'<svg\b[^>]*?\s{}="(\d+(?:\.\d+)?)(px|pt)?"'


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    """Installing the package enables this, through jupyter-config/. Other hooks run as before."""
    server.contents_manager.register_pre_save_hook(before_save)


def before_save(model: dict[str, Any], **_: object) -> None:
    """Jupyter's `pre_save_hook`. It changes this package's outputs and nothing else."""
    if model.get("type") != "notebook" or not model.get("content"):
        return
    for outputs in _output_lists(model["content"]):
        widget: dict[str, Any] = {}
        for output in outputs:
            metadata = output.get("metadata", {})
            if OURS in metadata:
                widget = output
            widget.update(metadata.get(LATEST, {}))
        _drop_carriers(outputs)
        for output in outputs:
            if OURS in output.get("metadata", {}):
                _still(output)


def freeze(notebook: dict[str, Any]) -> None:
    """Replace every widget, whoever made it, with its first picture or its text. For publishing."""
    notebook["metadata"].pop("widgets", None)
    for outputs in _output_lists(notebook):
        _drop_carriers(outputs)
        for output in outputs:
            if "data" in output:
                _still(output)


def _output_lists(notebook: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
    return (cell["outputs"] for cell in notebook.get("cells", ()) if "outputs" in cell)


def _drop_carriers(outputs: list[dict[str, Any]]) -> None:
    outputs[:] = [output for output in outputs if LATEST not in output.get("metadata", {})]


def _still(output: dict[str, Any]) -> None:
    data, metadata = output["data"], output.setdefault("metadata", {})
    data.pop(WIDGET_VIEW, None)
    metadata.pop(WIDGET_VIEW, None)
    if SVG in data and PNG not in data and (twin := _rasterise("".join(data[SVG]))):
        data[PNG], width = twin
        metadata[PNG] = {**metadata.get(SVG, {}), "width": width}


@lru_cache(maxsize=256)  # every autosave brings the same pictures again
def _rasterise(svg: str) -> tuple[str, int] | None:
    """A base64 PNG and the width to show it at, or None for an SVG that cannot be drawn."""
    # Imported here so that JupyterLab, which loads this module, starts without waiting for them.
    import matplotlib
    from PIL import Image
    from resvg_py import svg_to_bytes

    width, height = _length(svg, "width"), _length(svg, "height")
    if not 0 < width * height <= _LARGEST:
        return None
    try:
        drawn = svg_to_bytes(
            svg,
            zoom=_ZOOM,
            dpi=96,
            background="white",
            # Matplotlib's own fonts give the same picture on every machine.
            skip_system_fonts=True,
            font_dirs=[str(Path(matplotlib.get_data_path(), "fonts", "ttf"))],
            font_family="DejaVu Sans",
            serif_family="DejaVu Serif",
            sans_serif_family="DejaVu Sans",
            monospace_family="DejaVu Sans Mono",
        )
    except ValueError:
        return None
    image = Image.open(BytesIO(drawn)).convert("RGB")
    png = BytesIO()
    # Median cut keeps neighbouring slots' colours apart, where the quicker octree merges them.
    image.quantize(128, Image.Quantize.MEDIANCUT).save(png, "PNG")
    return b64encode(png.getvalue()).decode(), width


def _length(svg: str, name: str) -> int:
    """The picture's width or height in pixels, or 0 if it gives none."""
    match = re.search(_LENGTH.format(name), svg)
    return round(float(match[1]) * (4 / 3 if match[2] == "pt" else 1)) if match else 0
