"""What every widget shares: its three faces, and its files."""

import json
import os
from functools import cache
from importlib.resources import files
from typing import Any

from anywidget import AnyWidget


@cache
def asset(*names: str) -> str:
    """Files of this folder, joined. anywidget loads one module, so parts cannot import others."""
    return "\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names)


class PictureWidget(AnyWidget):
    """A widget that also shows as text (its repr) and as a static picture."""

    def _static_svg(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        if os.environ.get("STRIDEWIDGETS_STANDALONE") and hasattr(self, "to_html"):
            data, metadata = {"text/html": self.to_html()}, {}
        return {**data, "text/plain": repr(self), "image/svg+xml": self._static_svg()}, metadata


def standalone(module: str, css: str, state: dict[str, Any]) -> str:
    """HTML that runs a widget's `render` on fixed state, with no kernel and no network."""
    # Escaping "<" keeps a "</script>" in someone's label from ending the element.
    data = json.dumps(state, separators=(",", ":")).replace("<", "\\u003c")
    return (
        f"<div><style>{css}</style><div></div><script>(() => {{\n"
        f"{module.replace('export default', 'const widget =')}\n{asset('standalone.js')}\n"
        f"mount(widget, {data});\n}})();</script></div>"
    )
