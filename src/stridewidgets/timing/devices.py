"""Which devices exist, what they are called and how to wait for them."""

from collections.abc import Iterable

import torch

CPU = torch.device("cpu")


def default_device() -> torch.device:
    """The accelerator if there is one, else the CPU.

    >>> torch.ones(3, device=default_device()).sum().item()
    3.0
    """
    return torch.accelerator.current_accelerator(check_available=True) or CPU


def available_devices() -> list[torch.device]:
    kind = default_device().type
    count = 0 if kind == "cpu" else torch.accelerator.device_count()
    return [CPU, *(torch.device(kind, index) for index in range(count))]


def existing_device(wanted: torch.device | str) -> torch.device:
    """The device as its tensors report it: "cuda" becomes cuda:0."""
    devices = available_devices()
    names = {str(device): device for device in devices} | {"cpu:0": CPU}
    if len(devices) > 1 and str(wanted) == devices[1].type:
        return torch.device(devices[1].type, torch.accelerator.current_device_index())
    if str(wanted) not in names:
        raise ValueError(
            f"there is no device {str(wanted)!r} here: this machine has "
            f"{', '.join(map(str, devices))}. Use one of those, or default_device()"
        )
    return names[str(wanted)]


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    names = {"cpu": "CPU", "mps": "Apple GPU (mps)", "meta": "meta (no data moves)"}
    return names.get(device.type, str(device))


def accelerators(devices: Iterable[torch.device]) -> list[torch.device]:
    """Those that queue work and finish it later."""
    return [device for device in devices if device.type not in ("cpu", "meta")]
