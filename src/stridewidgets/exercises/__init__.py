"""How to grade, predict and read a learner's progress. Nothing here knows a lesson.

`definition` is the interface. `trial` runs an answer, `grading` finds its first fault, `mistakes`
finds a note for it and `evidence` draws it. `paper` marks an answer that is a plain value.
"""

from .definition import Exercise

__all__ = ["Exercise"]
