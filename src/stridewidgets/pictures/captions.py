"""The words in a picture, shared by its drawn and its plain-text form."""

from collections.abc import Sequence

import torch

from ..core.wording import counted, format_bytes
from .labels import signed
from .panel import Panel
from .scene import Scene, Strip
from .svg import Span, dim_tone


def by_dimension(numbers: Sequence[object], opening: str = "(", closing: str = ")") -> list[Span]:
    """A tuple whose entries have their dimensions' colours."""
    spans = [(opening, "muted")]
    for dim, number in enumerate(numbers):
        spans += [(", ", "muted")] * (dim > 0) + [(str(number), dim_tone(dim))]
    return [*spans, ("," * (len(numbers) == 1 and closing == ")") + closing, "muted")]


def axes(panel: Panel) -> list[Span]:
    """Which way each dimension runs in the grid, and how far a step along it moves in storage."""
    strides = panel.layout.strides
    ways = (["box to box"] * len(strides) + ["↓", "→"])[-len(strides) :]
    # No-break spaces keep each dimension's phrase on one line.
    return [
        (f"dim {dim} {way} {signed(stride)}".replace(" ", "\xa0") + "  ", dim_tone(dim))
        for dim, (way, stride) in enumerate(zip(ways, strides, strict=True))
        if len(way) == 1 or len(panel.entries[dim]) > 1
    ]


def notes(scene: Scene, number: int) -> list[str]:
    """Whose storage a tensor uses, and anything that makes its cells other than its values."""
    subject = scene.panels[number].subject
    owner = next(
        panel.subject
        for panel in scene.panels
        if panel.subject.snapshot.storage.key == subject.snapshot.storage.key
    )
    tensor = subject.tensor if isinstance(subject.tensor, torch.Tensor) else None
    said = {
        f"same storage as {_short(owner.name)}": owner is not subject,
        "own storage": owner is subject and number > 0,
        "cells show positions": subject.tensor is None and subject.snapshot.layout.numel > 0,
        "conjugated when read": tensor is not None and tensor.is_conj(),
        "negated when read": tensor is not None and tensor.is_neg(),
        "cells show stored integers": tensor is not None and tensor.is_quantized,
    }
    return [words for words, holds in said.items() if holds]


def storage_caption(strip: Strip, panel: Panel) -> str:
    snapshot, name = strip.snapshot, panel.subject.name
    device = "" if snapshot.storage.device == "cpu" else f" on {snapshot.storage.device}"
    read = panel.layout.slots_read
    share = "some" if read is None else "all" if 0 < read == snapshot.slots else f"{read:,}"
    return (
        f"storage: {counted(snapshot.slots, 'slot')} of {snapshot.dtype}{device}, "
        f"{format_bytes(snapshot.storage.nbytes)} · {name} reads {share} of them"
    )


def legend(strip: Strip, panel: Panel) -> list[str]:
    """What the marks that only some pictures have mean."""
    said = {
        f"colours follow {strip.coloured_like}": bool(strip.coloured_like),
        "dotted hops skip elements that are not drawn": len(panel.positions) < panel.layout.numel,
        "thin bars are long stretches: full if all read, half if some, hollow if none": (
            not strip.is_whole
        ),
    }
    return [words for words, holds in said.items() if holds]


def address_sum(panel: Panel) -> list[Span]:
    """The position of any index, as a formula."""
    layout = panel.layout
    rank = len(layout.shape)
    letters = list("ijklmn"[:rank]) if rank <= 6 else [f"i{dim}" for dim in range(rank)]
    spans = [(panel.subject.name, "ink"), *by_dimension(letters or ["()"], "[", "]")]
    spans.append((f" is at position {layout.offset}", "ink"))
    for dim, (letter, stride) in enumerate(zip(letters, layout.strides, strict=True)):
        spans += [(" + ", "ink"), (f"{letter}×{stride}", dim_tone(dim))]
    return spans


def _short(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"
