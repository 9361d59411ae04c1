"""How to grade, predict and read a learner's progress. Nothing here knows a lesson.

`exercise` is the interface. `trial` runs an answer, `grading` finds its first fault, `mistakes`
finds a note for it and `illustrations` draws it. `paper` marks an answer that is a plain value.
"""

from .exercise import Exercise

__all__ = ["Exercise"]
