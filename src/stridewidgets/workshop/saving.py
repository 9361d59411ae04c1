"""Make a notebook's outputs readable once its kernel has gone.

A saved widget view reopens as "model not found", and JupyterLab hides SVG in a notebook that it
does not trust. So the view is dropped, and each SVG gets a PNG twin.
"""

import re
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
SVG, PNG = "image/svg+xml", "image/png"

_ZOOM = 1.5  # sharp enough on a dense screen, and a quarter smaller than at 2
_LARGEST = 10_000_000  # pixels before zooming; a learner's own SVG can be any size
_LENGTH = r'<svg\b[^>]*?\s{}="(\d+(?:\.\d+)?)(px|pt)?"'


def before_save(model: dict[str, Any], **_: object) -> None:
    """Jupyter's `pre_save_hook`."""
    if model.get("type") != "notebook" or not model.get("content"):
        return
    for output in _rich_outputs(model["content"]):
        data = output["data"]
        if WIDGET_VIEW in data and data.keys() <= {WIDGET_VIEW, "text/plain"}:
            text = "".join(data.get("text/plain", ""))
            data["text/plain"] = f"{text}\n(Run this cell again to use the widget.)".lstrip()
    freeze(model["content"])


def freeze(notebook: dict[str, Any]) -> None:
    """Replace each live widget with its picture or its text, in place."""
    notebook["metadata"].pop("widgets", None)
    for output in _rich_outputs(notebook):
        data, metadata = output["data"], output.setdefault("metadata", {})
        data.pop(WIDGET_VIEW, None)
        metadata.pop(WIDGET_VIEW, None)
        if SVG in data and PNG not in data and (twin := _rasterise("".join(data[SVG]))):
            data[PNG], width = twin
            metadata[PNG] = {"width": width}  # with no height, it shrinks in a narrow window


def _rich_outputs(notebook: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for cell in notebook["cells"]:
        yield from (output for output in cell.get("outputs", ()) if "data" in output)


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
