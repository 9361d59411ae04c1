"""Values and hops as short strings."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from ..core.text import safe

_LONGEST = 9


def value_labels(values: Sequence[Any]) -> list[str]:
    """Values short enough for cells. Those that differ and would look the same get more digits.

    >>> value_labels([3.0, -0.126, 100001.0, float("nan")]), value_labels([0.501, 0.502, 0.25])
    (['3', '-0.13', '100001', 'nan'], ['0.501', '0.502', '0.25'])
    """
    labels = [*map(value_label, values)]
    alike: dict[str, dict[str, Any]] = {}
    for label, value in zip(labels, values, strict=True):
        alike.setdefault(label, {})[repr(value)] = value
    longer: dict[str, str] = {}
    for label, group in alike.items():
        if len(group) > 1:
            longer |= zip(group, _apart([*group.values()], label), strict=True)
    if not longer:
        return labels
    return [longer.get(repr(value), label) for label, value in zip(labels, values, strict=True)]


def _apart(values: Sequence[Any], label: str) -> list[str]:
    """Different labels for these values or, where none would fit, theirs marked as rounded."""
    for digits in range(2, _LONGEST) if isinstance(values[0], float) else ():
        labels = [f"{value:.{digits}g}" for value in values]
        if len(set(labels)) == len(labels) and len(label) < max(map(len, labels)) <= _LONGEST:
            return labels
    return ["~" + label.lstrip("~")] * len(values)


def value_label(value: object) -> str:
    """One value for a cell. A rounded whole number is marked, since it could pass as exact.

    >>> [value_label(v) for v in (2**60, 1e12, True, 1 - 2j)]
    ['~1.2e18', '1e12', 'T', '1-2j']
    """
    if isinstance(value, float):
        return _float_label(value)
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, int):
        return _whole_label(str(value), value)
    if isinstance(value, complex):
        return f"{_float_label(value.real)}+{_float_label(value.imag)}j".replace("+-", "-")
    words = value.hex() if isinstance(value, bytes) else " ".join(str(value).split())
    return words if len(words) <= _LONGEST else words[: _LONGEST - 2] + ".."


def exact_html(value: object) -> str:
    """A value for the caption, where there is room for every digit of an integer."""
    if isinstance(value, float):
        return f"{value:.16g}" if value.is_integer() else f"{value:.7g}"
    if isinstance(value, complex):
        return f"{value:.7g}"
    return str(value) if isinstance(value, int) else safe(value_label(value))


def signed(distance: int) -> str:
    """A hop for a drawing, with a true minus sign."""
    return f"{distance:+}".replace("-", "−")


def _float_label(value: float) -> str:
    size = abs(value)
    if not isfinite(value):
        return str(value)
    if value.is_integer() or size >= 1e4:
        return _whole_label(f"{value:.0f}", value)
    return _scientific(value) if size < 0.01 else f"{value:.{2 if size < 10 else 1}f}"


def _whole_label(digits: str, value: float) -> str:
    label = digits if len(digits) <= _LONGEST else _scientific(value)
    return label if float(label) == value else f"~{label}"


def _scientific(value: float) -> str:
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}"
