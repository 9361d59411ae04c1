"""The course's exercises: one file a lesson, each from warm-up to hard."""

from . import (
    aliasing,
    contiguity,
    cost,
    expand,
    hidden_copies,
    permutation,
    split_and_merge,
    storage,
    stride_tricks,
    view_or_reshape,
)

BY_LESSON = {
    1: storage.EXERCISES,
    2: contiguity.EXERCISES,
    3: expand.EXERCISES,
    4: view_or_reshape.EXERCISES,
    5: permutation.EXERCISES,
    6: split_and_merge.EXERCISES,
    7: cost.EXERCISES,
    8: aliasing.EXERCISES,
    9: stride_tricks.EXERCISES,
    10: hidden_copies.EXERCISES,
}
