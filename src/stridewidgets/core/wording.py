"""The sentences about layouts that every tool shares, so that all give one reason for one cause."""

from collections.abc import Sequence

from .layout import Layout


def format_bytes(nbytes: int) -> str:
    """A size for people.

    >>> format_bytes(48), format_bytes(8 << 20), format_bytes(1500)
    ('48 bytes', '8 MiB', '1.5 KiB')
    """
    units = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = min((nbytes.bit_length() - 1) // 10, len(units))
    if power < 1:
        return counted(nbytes, "byte")
    return f"{nbytes / 1024**power:.1f}".removesuffix(".0") + f" {units[power - 1]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def kind_of(layout: Layout) -> str:
    """A layout in a few words.

    >>> kind_of(Layout((3, 3), (1, 5)))
    'not contiguous: gaps, reordered'
    """
    if layout.is_contiguous:
        return "contiguous"
    if layout.is_dense:
        return (
            f"not contiguous: dense, {'channels-last' if layout.is_channels_last else 'reordered'}"
        )
    traits = {
        "broadcast": bool(layout.broadcast_dims),
        "overlapping": layout.has_overlapping_steps,
        "gaps": layout.has_gaps,
        "reordered": layout.is_reordered,
        "reversed": layout.is_reversed,
    }
    return "not contiguous: " + ", ".join(name for name, holds in traits.items() if holds)


def why_no_merge(layout: Layout, outer: int, inner: int) -> str:
    """Why two neighbouring dimensions are in different runs.

    >>> print(why_no_merge(Layout((4, 3), (1, 4)), 0, 1))
    dims 0 and 1 cannot merge: dim 0 needs stride 12 (dim 1's size 3 × stride 4) but has 1
    """
    return (
        f"dims {outer} and {inner} cannot merge: dim {outer} needs stride "
        f"{layout.stride_to_merge(inner)} (dim {inner}'s size {layout.shape[inner]} × stride "
        f"{layout.strides[inner]}) but has {layout.strides[outer]}"
    )


def why_no_view(layout: Layout, shape: Sequence[int]) -> str | None:
    """Why `view(shape)` fails and `reshape(shape)` copies, or None if they give a view."""
    blocked = layout.blocked_merge(shape)
    return why_no_merge(layout, *blocked) if blocked else None


def why_not_contiguous(layout: Layout) -> str | None:
    """The innermost dimension that breaks contiguity, or None if none does.

    >>> print(why_not_contiguous(Layout((4, 3), (1, 4))))
    dim 1 moves fastest, so it needs stride 1 but has 4
    """
    if layout.is_contiguous:
        return None
    last = layout.runs[-1]
    if last.step != 1:
        return f"dim {last.dims[-1]} moves fastest, so it needs stride 1 but has {last.step}"
    return why_no_merge(layout, layout.runs[-2].dims[-1], last.dims[0])


def why_reordered(before: Layout, after: Layout) -> str:
    """Why a copy was needed for a layout that is not row-major, such as channels-last.

    >>> print(why_reordered(Layout((2, 3), (3, 1)), Layout((2, 3), (1, 2))))
    the dims are stored in the order (0, 1) but are needed in the order (1, 0)
    """
    has, needs = (
        tuple(dim for dim in layout.memory_order if layout.shape[dim] > 1)
        for layout in (before, after)
    )
    return f"the dims are stored in the order {has} but are needed in the order {needs}"
