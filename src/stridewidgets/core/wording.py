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


def listed(words: Sequence[str]) -> str:
    """Words as a list in a sentence.

    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def written_hop(hop: int) -> str:
    return f"{hop:+}" if hop else "0"


def kind_of(layout: Layout) -> str:
    """A layout in a few words.

    >>> kind_of(Layout((3, 3), (1, 5)))
    'not contiguous: gaps, reordered'
    """
    return "contiguous" if layout.is_contiguous else f"not contiguous: {traits_of(layout)}"


def traits_of(layout: Layout) -> str:
    """What keeps a layout from being contiguous."""
    if layout.is_dense:
        return "dense, channels-last" if layout.is_channels_last else "dense, reordered"
    traits = {
        "broadcast": bool(layout.broadcast_dims),
        "overlapping": layout.has_overlapping_steps,
        "gaps": layout.has_gaps,
        "reordered": layout.is_reordered,
        "reversed": layout.is_reversed,
    }
    return ", ".join(name for name, holds in traits.items() if holds)


def hops_across(layout: Layout, outer: int, inner: int) -> str:
    """The hops along dimension `inner`, then the one that starts it again under `outer`.

    >>> hops_across(Layout((4, 3), (1, 4)), 0, 1), hops_across(Layout((2, 9), (10, 1)), 0, 1)
    ('+4, +4, -7', '+1 (8 times), then +2')
    """
    hop, times = layout.strides[inner], layout.shape[inner] - 1
    last = written_hop(layout.strides[outer] - times * hop)
    if times > 3:
        return f"{written_hop(hop)} ({times:,} times), then {last}"
    return ", ".join([written_hop(hop)] * times + [last])


def unequal_hops(layout: Layout, outer: int, inner: int) -> str:
    """The walk along two dimensions, which are named unless they are all that it has."""
    along = "" if len(layout.stored_order) == 2 else f"along dims {outer} and {inner} "
    merged = "row" if inner == layout.runs[-1].dims[-1] else "dimension"
    hops = hops_across(layout, outer, inner)
    return f"{along}the walk goes {hops}, and one {merged} needs equal hops"


def why_no_merge(layout: Layout, outer: int, inner: int) -> str:
    """Why two neighbouring dimensions are in different runs: the hops, then the arithmetic.

    >>> print(why_no_merge(Layout((4, 3), (1, 4)), 0, 1).replace("; ", ";\\n"))
    the walk goes +4, +4, -7, and one row needs equal hops;
    to merge with dim 1, dim 0 needs stride 3 x 4 = 12 but has 1
    """
    return (
        f"{unequal_hops(layout, outer, inner)}; to merge with dim {inner}, "
        f"dim {outer} needs stride {layout.shape[inner]} x {layout.strides[inner]} = "
        f"{layout.stride_to_merge(inner)} but has {layout.strides[outer]}"
    )


def why_no_view(layout: Layout, shape: Sequence[int]) -> str | None:
    """Why `view(shape)` fails and `reshape(shape)` copies, or None if they give a view."""
    blocked = layout.blocked_merge(shape)
    return why_no_merge(layout, *blocked) if blocked else None


def why_not_contiguous(layout: Layout) -> str | None:
    """The first hop that is not +1, or None if there is none.

    >>> print(why_not_contiguous(Layout((4, 3), (1, 4))))
    the walk starts with a hop of +4 (dim 1's stride), and contiguous means that every hop is +1
    """
    if layout.is_contiguous:
        return None
    last = layout.runs[-1]
    found = f"starts with a hop of {written_hop(last.step)} (dim {last.dims[-1]}'s stride)"
    if last.step == 1:
        before = layout.runs[-2]
        hops = hops_across(Layout((before.size, last.size), (before.step, 1), layout.offset), 0, 1)
        found = f"goes {hops} (where dim {before.dims[-1]} moves on)"
    return f"the walk {found}, and contiguous means that every hop is +1"


def why_reordered(before: Layout, after: Layout) -> str:
    """Why a copy was needed for a layout that is not row-major, such as channels-last.

    >>> print(why_reordered(Layout((2, 3), (3, 1)), Layout((2, 3), (1, 2))))
    the dims are stored in the order (0, 1) but are needed in the order (1, 0)
    """
    has, needs = before.stored_order, after.stored_order
    return f"the dims are stored in the order {has} but are needed in the order {needs}"
