"""A panel that repeats a comparison at the size, dtype and device that the learner picks."""

import base64
from collections.abc import Callable
from html import escape

import ipywidgets  # type: ignore[import-untyped]
import torch

from ..timing import Comparison, compare, default_device
from ..timing.devices import available_devices, device_name, existing_device
from ..timing.measure import Cases
from ..timing.results import CHART_WIDTH

SIDES = (16, 64, 256, 1000, 1024, 2000, 2048, 4096, 8192)
DTYPES = ("uint8", "float16", "bfloat16", "float32", "float64")


class TimingPanel(ipywidgets.VBox):  # type: ignore[misc]
    """`result` is the latest comparison, or None."""

    def __init__(self, make_cases: Callable[[torch.Tensor], Cases]) -> None:
        self.make_cases = make_cases
        self.result: Comparison | None = None
        devices = [(device_name(device), device) for device in available_devices()]
        self.side = _menu("shape", [(f"{side} × {side}", side) for side in SIDES], 1024)
        self.dtype = _menu("dtype", [(name, name) for name in DTYPES], "float32")
        self.device = _menu("device", devices, existing_device(default_device()))
        self.button = ipywidgets.Button(description="Time it", layout={"width": "6em"})
        self.button.on_click(self._time)
        self.chart = ipywidgets.HTML("Choose a tensor, then press <b>Time it</b>.")
        controls = [self.side, self.dtype, self.device, self.button]
        super().__init__([ipywidgets.HBox(controls, layout={"flex_flow": "wrap"}), self.chart])

    def _time(self, _: object) -> None:
        side, dtype = self.side.value, self.dtype.value
        self.button.disabled, self.button.description, self.result = True, "Timing…", None
        caption = f"{side} × {side}, {dtype}"
        try:
            x = torch.ones(side, side, dtype=getattr(torch, dtype), device=self.device.value)
            self.result = compare(self.make_cases(x))
            self.chart.value = (
                f'{caption}<br><img width="{CHART_WIDTH}" style="max-width:100%" '
                f'alt="{escape(repr(self.result))}" '
                f'src="data:image/png;base64,{base64.b64encode(self.result.png()).decode()}">'
            )
        except Exception as error:  # raised from a button, it would reach only the server's log
            self.chart.value = f'{caption}<pre role="alert">{escape(str(error))}</pre>'
        finally:
            self.button.disabled, self.button.description = False, "Time it"

    def __repr__(self) -> str:
        return "A timing panel. Run this cell to choose a shape, a dtype and a device."


def _menu(name: str, options: object, value: object) -> ipywidgets.Dropdown:
    return ipywidgets.Dropdown(
        description=name,
        options=options,
        value=value,
        layout={"width": "max-content", "margin": "2px 14px 2px 0"},
        style={"description_width": "initial"},
    )


def timing_panel(make_cases: Callable[[torch.Tensor], Cases]) -> TimingPanel:
    """Menus for a square tensor of ones, and a button that runs `compare(make_cases(tensor))`.

    >>> panel = timing_panel(lambda x: {"view": lambda: x.t(), "copy": lambda: x.clone()})
    >>> panel.button.click()
    >>> list(panel.result.medians)
    ['view', 'copy']
    """
    if not callable(make_cases):
        raise TypeError(
            "make_cases must be a function from a tensor to a dict of cases, such as "
            f'lambda x: {{"copy": lambda: x.clone()}}, got {type(make_cases).__name__}'
        )
    return TimingPanel(make_cases)
