"""The `dims` and `color` options."""

from collections.abc import Sequence

from ..core.dimensions import entries_at, given_names, nested_dims
from ..core.layout import Layout
from .palette import GREY, kind_colour

Dims = str | Sequence[str] | None
Color = str | int | None


def checked(dims: Dims, color: Color, layout: Layout) -> tuple[list[str], int | None]:
    """The first tensor's names, if it was given any, and the dimension to colour by."""
    rank, names = len(layout.shape), []
    if dims is not None:
        names = given_names(dims)
        if not len(names) == len(set(names)) == rank:
            raise ValueError(
                f"dims needs {rank} different names for the first tensor, of shape "
                f"{layout.shape}; got {names}"
            )
    if color is None:
        return names, None
    if isinstance(color, str) and color in names:
        dim = names.index(color)
    elif hasattr(color, "__index__") and -rank <= int(color) < rank:
        dim = int(color) % rank
    else:
        raise ValueError(
            f"color must be a name from dims {names}, or the number of one of the first "
            f"tensor's {rank} dimensions; got {color!r}"
        )
    if nested_dims(layout) is None or dim in layout.broadcast_dims:
        raise ValueError(
            f"color={color!r} needs a first tensor whose dimensions neither repeat nor interleave "
            f"slots, and this has {layout}: put the tensor that it is a view of first"
        )
    return names, dim


def slot_colours(layout: Layout, dim: int, positions: Sequence[int]) -> list[str]:
    """The fill of each position, from the entry along `dim` that reads it."""
    return [
        GREY if entry is None else kind_colour(entry, layout.shape[dim])
        for entry in entries_at(layout, dim, positions)
    ]
