"""A picture, and the frames that play it. All of it is strings and numbers: no tensor is kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from . import svg
from .svg import Block, Span

_BESIDE, _BELOW = 28, 10  # the room between blocks, as in player.css


class Words(NamedTuple):
    """A row of text. In a live picture it reflows and can be selected."""

    spans: Sequence[Span]
    bold: bool = False


Row = Block | list[Block] | Words  # the blocks of a list sit side by side, and wrap


class Frame(NamedTuple):
    """One step. It refers to parts by their keys (see `svg.part`), with spaces between several.

    `show`, `hide` and `paint` last until a later frame undoes them. The rest is for this frame.
    """

    caption: str  # HTML, from `marked_up` or `svg.html`; <br> may start a second line
    lit: str = ""  # outlined; in a group of class "trail", the lines that are not lit fade
    bad: str = ""  # outlined in red
    show: str = ""
    hide: str = ""
    paint: Sequence[tuple[str, str, str]] = ()  # a cell or a text, its new label and its new fill
    move: Sequence[tuple[str, str]] = ()  # a value flies from cell to cell, inside one block
    shape: Sequence[tuple[str, str]] = ()  # a path, and its data


class Track(NamedTuple):
    """Frames in order. A picture with several tracks offers a choice among their names."""

    frames: Sequence[Frame]
    name: str = ""
    cells: str = ""  # pointing at this part's nth child previews step n, and a click goes there
    # For a long track: each step is the number of a frame, then the values of its {1}, {2}, ...
    steps: Sequence[Sequence[int | str]] = ()

    @property
    def length(self) -> int:
        return len(self.steps or self.frames)


@dataclass(frozen=True, repr=False)
class Picture:
    """Rows as they are drawn make the static picture, and each frame is a change to them."""

    text: str
    rows: Sequence[Row]
    tracks: Sequence[Track] = ()
    opens_on: tuple[int, int] = (0, 0)  # the track, and its step
    still: Sequence[Row] = ()  # the static picture, where it is not just the rows

    def __repr__(self) -> str:
        return self.text

    @property
    def label(self) -> str:
        return ". ".join(self.text.splitlines()[:2])

    @cached_property
    def svg(self) -> str:
        return svg.document(svg.stack(map(_static, self.still or self.rows), _BELOW), self.label)

    @cached_property
    def script(self) -> str:
        """All that the browser needs, as JSON."""
        tracks = [
            {**track._asdict(), "frames": [*map(_without_blanks, track.frames)]}
            for track in self.tracks
        ]
        script = {
            "figure": "".join(map(_live, self.rows)),
            "label": self.label,
            "tracks": tracks,
            "opens": self.opens_on,
        }
        return json.dumps(script, separators=(",", ":"), ensure_ascii=False, check_circular=False)


def _without_blanks(frame: Frame) -> dict[str, object]:
    return {name: value for name, value in zip(frame._fields, frame, strict=True) if value}


def _static(row: Row) -> Block:
    if isinstance(row, Words):
        return svg.paragraph(row.spans, bold=row.bold)
    return row if isinstance(row, Block) else svg.flow(row, _BESIDE, _BELOW)


def _live(row: Row) -> str:
    if isinstance(row, Words):
        return ("<p class=sw-bold>" if row.bold else "<p>") + f"{svg.html(row.spans)}</p>"
    blocks = "".join(
        f"<div style='--w:{width:g}px'><svg viewBox='0 0 {width:g} {height:g}'>{markup}</svg></div>"
        for markup, width, height in ([row] if isinstance(row, Block) else row)
    )
    return f"<div>{blocks}</div>"
