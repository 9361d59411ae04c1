"""Exercises that grade layout as well as values.

`definition` is the interface, `trial` runs an answer, `grading` finds its first fault, `evidence`
draws that.
"""

from .definition import Exercise

__all__ = ["Exercise"]
