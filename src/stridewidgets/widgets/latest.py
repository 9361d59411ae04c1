"""Have a widget that changes saved as it stands, not as it was first shown.

Updating the widget's own output would rebuild its controls under the learner's hands. So an empty
output follows it, and carries the present picture in its metadata. Saving folds that one in.
"""

from collections.abc import Callable
from typing import Any

from IPython.display import DisplayHandle, display

from ..core.outputs import LATEST


class SavedAsItStands:
    """List this before the widget's base class, and call `_picture_changed` after each change."""

    _repr_mimebundle_: Callable[..., Any]
    _carriers: tuple[DisplayHandle, ...] = ()

    def _ipython_display_(self) -> None:
        data, metadata = self._repr_mimebundle_()
        display(data, metadata=metadata, raw=True)
        self._carriers += (display({}, metadata={LATEST: {}}, raw=True, display_id=True),)

    def _picture_changed(self) -> None:
        for carrier in self._carriers:
            data, metadata = self._repr_mimebundle_()
            carrier.update({}, metadata={LATEST: {"data": data, "metadata": metadata}}, raw=True)
