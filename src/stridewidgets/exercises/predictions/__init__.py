"""Questions whose answers the installed torch computes. Nothing here needs Jupyter."""

from .drills import drill_question
from .question import Question, pose

__all__ = ["Question", "drill_question", "pose"]
