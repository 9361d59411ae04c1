"""Layouts drawn as SVG and as text. Nothing here needs Jupyter."""
