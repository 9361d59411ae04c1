"""Keys in a notebook output's metadata. The kernel writes them, and saving reads them."""

OURS = "stridewidgets"  # true on each output of this package that is a widget or an SVG picture
LATEST = "stridewidgets-latest"  # a changing widget's present look: see widgets/latest.py
