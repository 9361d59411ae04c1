"""Questions whose answers the installed torch computes. Nothing here needs Jupyter."""

from .question import Question, pose

__all__ = ["Question", "pose"]
