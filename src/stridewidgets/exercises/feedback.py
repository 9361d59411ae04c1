"""What a learner is told about an answer."""

import re
from dataclasses import dataclass

from ..pictures import svg


def full_stop(words: str) -> str:
    """End with one full stop. Torch's own messages come with one or without."""
    return words.rstrip().removesuffix(".") + "."


@dataclass(frozen=True, repr=False)
class Feedback:
    """A verdict, in words and as an SVG picture. It is true if the answer passed."""

    passed: bool
    text: str
    picture: str = ""

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str | None:
        if not self.picture:
            return None
        lines = (
            re.sub("`(.+?)`", r"<code>\1</code>", svg.safe(line)) for line in self.text.split("\n")
        )
        verdict, *details = lines
        words = "<br>".join([f"<b>{verdict}</b>", *details])
        edge = f"border-left:4px solid {'#2e9e66' if self.passed else '#d9662e'};padding-left:10px"
        return (
            f'<div class="sw-feedback tex2jax_ignore mathjax_ignore" style="max-width:840px">'
            f'<p style="{edge};line-height:1.6">{words}</p>{self.picture}</div>'
        )
