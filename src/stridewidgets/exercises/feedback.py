"""What a learner is told about an answer."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote
from xml.etree import ElementTree

from ..core.text import marked_up, safe
from ..pictures.palette import EDGES


def full_stop(words: str) -> str:
    """End with one full stop. Torch's own messages come with one or without."""
    return words.rstrip().removesuffix(".") + "."


def link(words: str, place: str) -> str:
    """HTML for a link to `notebook.ipynb#A heading`, with the anchor that Jupyter gives it."""
    notebook, mark, heading = place.partition("#")
    anchor = quote(heading.replace(" ", "-"), safe="?/:@!$&'()*+,;=")
    return f'<a href="{safe(quote(notebook) + mark + anchor)}">{marked_up(words)}</a>'


@dataclass(frozen=True, repr=False)
class Feedback:
    """A verdict, in words and as an SVG picture. It is true if the answer passed."""

    passed: bool
    text: str
    picture: str = ""
    links: Mapping[str, str] = field(default_factory=dict)  # where each "See ..." leads
    is_blank: bool = False  # nothing was attempted
    page: str = ""  # HTML that stands in for all this where there is no kernel

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # An untrusted notebook keeps inline styles and <img>, and strips <style> and <svg>.
        verdict, *details = map(marked_up, self.text.split("\n"))
        words = "<br>".join([verdict if self.is_blank else f"<b>{verdict}</b>", *details])
        for label, place in self.links.items():
            words = words.replace(f"See {marked_up(label)}.", f"See {link(label, place)}.")
        edge = EDGES["plain" if self.is_blank else "good" if self.passed else "warn"]
        return self.page or (
            '<div class="sw-feedback tex2jax_ignore mathjax_ignore" style="max-width:56em">'
            f'<div style="border-left:4px solid {edge};padding-left:10px;line-height:1.6;'
            f'overflow-wrap:anywhere">{words}</div>{_image(self.picture)}</div>'
        )


def _image(svg: str) -> str:
    """It scrolls in a narrow window, since shrinking would make its labels unreadable."""
    if not svg:
        return ""
    label = safe(ElementTree.fromstring(svg).get("aria-label", ""))
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    return (
        f'<div style="overflow:auto;margin-top:8px" tabindex="0"><img alt="{label}" '
        f'style="max-width:none" src="{source}"></div>'
    )
