"""Numbers as ASCII text."""

import math


def format_number(number: float) -> str:
    """Three significant digits, with no exponent.

    >>> format_number(12345.6), format_number(9.996), format_number(0.05)
    ('12,300', '10.0', '0.0500')
    """
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(rounded)))}f}"


def format_ratio(ratio: float) -> str:
    return f"{format_number(ratio)}x"


def format_seconds(seconds: float) -> str:
    """In the unit that suits.

    >>> format_seconds(0.0009996), format_seconds(2.5e-7)
    ('1.00 ms', '250 ns')
    """
    rounded = float(f"{seconds:.3g}")
    power = min(max(-math.floor(math.log10(rounded) / 3), 0), 3)
    return f"{format_number(rounded * 1000**power)} {('s', 'ms', 'us', 'ns')[power]}"
