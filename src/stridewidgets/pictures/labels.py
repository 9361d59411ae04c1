"""Values and hops as short strings."""

from math import isfinite

_LONGEST = 9


def value_label(value: object) -> str:
    """A value short enough for a cell. A rounded integer is marked, since it could pass as exact.

    >>> [value_label(v) for v in (3.0, -0.126, 2**60, True, 1 - 2j, float("nan"))]
    ['3', '-0.13', '≈1.2e18', 'T', '1-2j', 'nan']
    """
    match value:
        case bool():
            return "T" if value else "F"
        case int():
            if len(str(value)) <= _LONGEST:
                return str(value)
            return "≈" * (float(_scientific(value)) != value) + _scientific(value)
        case float():
            return _float_label(value)
        case complex():
            return f"{_float_label(value.real)}+{_float_label(value.imag)}j".replace("+-", "-")
    words = value.hex() if isinstance(value, bytes) else " ".join(str(value).split())
    return words if len(words) <= _LONGEST else words[: _LONGEST - 1] + "…"


def exact_label(value: object) -> str:
    """A value for the caption, where there is room for every digit of an integer."""
    if isinstance(value, float | complex):
        return f"{value:.7g}"
    return str(value) if isinstance(value, int) else value_label(value)


def signed(distance: int) -> str:
    return f"{distance:+}".replace("-", "−")


def _float_label(value: float) -> str:
    size = abs(value)
    if not isfinite(value) or (value.is_integer() and size < 1e5):
        return f"{value:.0f}"
    if 0.01 <= size < 1e4:
        return f"{value:.{2 if size < 10 else 1}f}"
    return _scientific(value)


def _scientific(value: float) -> str:
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}"
