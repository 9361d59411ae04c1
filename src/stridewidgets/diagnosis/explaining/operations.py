"""The families of torch calls that `explain` tells apart, by name."""


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


VIEWS = _names("view view_as")
RESHAPES = VIEWS | _names("reshape reshape_as flatten unflatten ravel")
REORDERS = _names("t T mT transpose permute movedim moveaxis swapaxes swapdims")
CONVERSIONS = _names(
    "to type type_as cpu cuda float double half bfloat16 long int short char byte bool as_tensor"
)
# These return a view when they can, so nothing in the code says that they copied.
QUIET_COPIES = RESHAPES | CONVERSIONS | _names("contiguous __getitem__")
# New storage from one of these holds values that existed before.
COPIES = QUIET_COPIES | _names(
    "clone __deepcopy__ tensor asarray numpy __array__ new_tensor pin_memory resolve_conj "
    "resolve_neg repeat tile repeat_interleave cat concat concatenate stack hstack vstack dstack "
    "column_stack row_stack flip fliplr flipud __reversed__ roll rot90 index_select masked_select "
    "gather take take_along_dim narrow_copy pixel_shuffle pixel_unshuffle channel_shuffle unfold"
)
MATMULS = _names("matmul __matmul__ linalg_matmul")
# Each output element of these reads many input elements, so `out=` may not even be the input.
PRODUCTS = MATMULS | _names("mm bmm mv")
BACKWARDS = _names("backward grad")

FILLS = _names("fill_ zero_")
PASTES = _names("copy_ __setitem__")
OVERWRITES = FILLS | PASTES
POINTWISE = FILLS | _names("copy_ add_ sub_ mul_ div_ pow_ neg_ abs_ clamp_ relu_ uniform_ normal_")
IN_PLACE_OPERATORS = _names("__setitem__ __iand__ __ior__ __ixor__ __ilshift__ __irshift__")
# In place by name, but they change only the tensor's description.
RELABELS = _names(
    "t_ transpose_ swapaxes_ swapdims_ squeeze_ unsqueeze_ as_strided_ resize_ resize_as_ "
    "requires_grad_ detach_ share_memory_ rename_"
)
VIEW_ATTRIBUTES = _names("T mT H mH real imag data")
# These return no tensor, yet read the values.
READERS = _names(
    "item tolist equal allclose backward __bool__ __int__ __float__ __index__ __contains__ "
    "data_ptr __dlpack__"
)
TAKES_FORMAT = _names("clone to empty_like zeros_like ones_like full_like rand_like randn_like")
NUMPY_COPIES = _names("copy ascontiguousarray asfortranarray reshape ravel flatten astype")
WHOLE_STORAGE = _names("save __deepcopy__")
