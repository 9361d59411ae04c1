"""What the display of one result holds, and that as HTML, which reflows and follows the theme."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..core.text import safe
from ..pictures.palette import DIM_TONES, TONES
from .ranking import Timing

PLOT_WIDTH, PLOT_TEXT = 350, 14  # pixels
_NARROWEST = PLOT_WIDTH * 10 // PLOT_TEXT + 1  # any less and the text would be under 10 pixels
_MARKS = "●■▲◆▼"
_CELL = "padding:4px 0 1px 6px;white-space:nowrap;text-align:right;vertical-align:bottom"
_LABEL = (
    "padding:4px 0 1px;white-space:normal;text-align:left;max-width:none;overflow-wrap:anywhere"
)
_ROW = '<tr style="background:none;border:0">'


class Bar(NamedTuple):
    cells: list[str]  # the label, then the figures
    seconds: float
    tone: str


class Bars(NamedTuple):
    header: list[str]
    bars: list[Bar]
    verdict: str


class Curve(NamedTuple):
    title: str
    points: list[tuple[int, Timing]]  # each with the number of its value
    number: int | None  # which decides its colour and its mark; None for a ceiling

    @property
    def colour(self) -> str:
        tones = DIM_TONES[1], DIM_TONES[0], *DIM_TONES[2:]
        return TONES["rule" if self.number is None else tones[self.number % len(tones)]]


class Curves(NamedTuple):
    name: str
    values: Sequence[Any]
    curves: list[Curve]


class Sheet(NamedTuple):
    heading: str
    conditions: str
    body: Bars | Curves


def typeset(figure: str) -> str:
    """One of the text form's ASCII figures, with its proper signs."""
    return figure.replace(" us", " µs").replace("+-", "±").replace("x", "×")


def sheet_html(sheet: Sheet, body: str) -> str:
    """Sheets stand side by side where there is room, and one below another where there is not."""
    return (
        '<div class="mathjax_ignore" style="display:inline-block;vertical-align:top;width:420px;'
        'max-width:100%;margin:0 24px 12px 0;font-size:13px;line-height:1.4">'
        f"<b>{safe(sheet.heading)}</b><br>{safe(sheet.conditions)}{body}</div>"
    )


def bars_html(body: Bars) -> str:
    """The table, with a bar on a linear scale under each row."""
    longest = max(bar.seconds for bar in body.bars)
    names = (f'<th style="{_CELL};font-weight:normal">{name}</th>' for name in body.header[1:])
    rows = [f"{_ROW}<td></td>{''.join(names)}</tr>"]
    for (label, *figures), seconds, tone in body.bars:
        cells = "".join(f'<td style="{_CELL}">{typeset(figure)}</td>' for figure in figures)
        rows.append(f'{_ROW}<td style="{_LABEL}">{safe(label)}</td>{cells}</tr>')
        if seconds:
            rows.append(
                f'{_ROW}<td colspan="{len(body.header)}" style="padding:0 0 4px;max-width:none">'
                f'<div style="width:{seconds / longest:.1%};min-width:2px;height:10px;'
                f'background:{TONES[tone]}"></div></td></tr>'
            )
    table = (
        '<table style="display:table;table-layout:auto;width:100%;margin:0 0 6px;font-size:12px">'
    )
    return f"{table}{''.join(rows)}</table><b>{safe(body.verdict)}</b>"


def curves_html(body: Curves, png: str, table: str) -> str:
    """The plot, which is in base64, over its legend. `table` is its text for a screen reader."""
    legend = "".join(
        f'<br><span style="color:{curve.colour};background:{TONES["paper"]};padding:0 3px">'
        f"{'--' if curve.number is None else _MARKS[curve.number % len(_MARKS)]}</span> "
        f"{safe(curve.title)}"
        for curve in body.curves
    )
    return (
        f'<div style="overflow-x:auto"><img alt="{safe(table)}" src="data:image/png;base64,{png}" '
        f'style="width:{PLOT_WIDTH}px;max-width:100%;min-width:{_NARROWEST}px;margin:4px 0"></div>'
        f"{legend.removeprefix('<br>')}"
    )
