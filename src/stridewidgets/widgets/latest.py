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
    _carrier: DisplayHandle | None = None

    def _ipython_display_(self) -> None:
        data, metadata = self._repr_mimebundle_()
        display(data, metadata=metadata, raw=True)
        self._carrier = self._carrier or DisplayHandle()
        self._carrier.display({}, metadata={LATEST: {}}, raw=True)

    def _picture_changed(self) -> None:
        if self._carrier:
            data, metadata = self._repr_mimebundle_()
            latest = {"data": data, "metadata": metadata}
            self._carrier.update({}, metadata={LATEST: latest}, raw=True)
