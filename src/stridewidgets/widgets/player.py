"""The widget that plays any picture."""

from typing import Any
from zlib import compress

import traitlets

from ..pictures.picture import Picture
from .base import PictureWidget, asset, standalone, styles

_MODULE = asset("player.js") + "\nexport default { render: ({ model, el }) => player(model, el) };"
_STYLES = styles("player.css")


class Player(PictureWidget):
    """A picture with controls. Link `.step` to any other widget."""

    # Declared here, these need not be added to each instance: see `add_traits`.
    _esm: Any = traitlets.Unicode(_MODULE).tag(sync=True)
    _css: Any = traitlets.Unicode(_STYLES).tag(sync=True)
    _anywidget_id = traitlets.Unicode().tag(sync=True)

    # The output holds the picture once already, so this second copy travels compressed.
    script = traitlets.Unicode().tag(sync=True, to_json=lambda text, _: compress(text.encode(), 1))
    step = traitlets.Int(0, help="The step on show, from 0.").tag(sync=True)
    walked = traitlets.Int(0, help="Which tensor is walked, from 0.").tag(sync=True)

    def __init__(self, picture: Picture, **state: Any) -> None:
        self.picture = picture
        walked, step = picture.opens_on
        state["_anywidget_id"] = f"{type(self).__module__}.{type(self).__name__}"
        super().__init__(script=picture.script, walked=walked, step=step, **state)

    def add_traits(self, **traits: Any) -> None:
        """Adding builds a new class, which costs as much as drawing a large walk."""
        if new := {name: trait for name, trait in traits.items() if not self.has_trait(name)}:
            super().add_traits(**new)

    def show(self, picture: Picture) -> None:
        """Put another picture in this one's place."""
        self.picture = picture
        with self.hold_sync():
            self.script = picture.script
            self.walked, self.step = picture.opens_on

    @traitlets.validate("step", "walked")
    def _stop_at_the_ends(self, proposal: Any) -> int:
        lengths = [track.length for track in self.picture.tracks] or [1]
        count = len(lengths) if proposal.trait.name == "walked" else lengths[self.walked]
        return max(0, min(int(proposal.value), count - 1))

    def __repr__(self) -> str:
        return self.picture.text

    def _static_svg(self) -> str:
        return self.picture.svg

    def to_html(self) -> str:
        """The picture as HTML that plays with no kernel and no network."""
        state = {"script": self.script, "step": self.step, "walked": self.walked}
        return standalone(_MODULE, _STYLES, state)
