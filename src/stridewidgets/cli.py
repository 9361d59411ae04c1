"""The `stridewidgets` command."""

import sys
from pathlib import Path


def main() -> int:
    from .workshop.course import lab

    lab(Path(sys.argv[2]), sys.argv[3:])
    return 0
