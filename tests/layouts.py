"""Generated layouts, and the real tensors that serve as their oracle."""

import torch
from hypothesis import strategies as st

from stridewidgets import Layout


@st.composite
def layouts(draw, max_rank=6, max_size=4):
    """Ranks from 0, sizes 0 and 1, zero strides, gaps, overlaps, offsets and permutations."""
    sizes = st.sampled_from([*range(1, max_size + 1)] * 4 + [0])
    shape = draw(st.lists(sizes, max_size=max_rank))
    strides, reach = [0] * len(shape), 1
    order = draw(st.one_of(st.just(range(len(shape))[::-1]), st.permutations(range(len(shape)))))
    for dim in order:
        odd = st.one_of(st.just(0), st.just(2 * reach), st.integers(0, 12))
        strides[dim] = draw(odd) if draw(st.integers(0, 3)) == 3 else reach
        reach = max(reach, strides[dim] * shape[dim])
    return Layout(shape, strides, draw(st.integers(0, 5)))


def tensor_of(layout):
    """A tensor with this layout, each of whose values is its own storage position."""
    reach = sum(max(n - 1, 0) * s for n, s in zip(layout.shape, layout.strides, strict=True))
    storage = torch.arange(layout.offset + reach + 3)
    return storage.as_strided(layout.shape, layout.strides, layout.offset)
