"""The pieces of a walk. `pictures.drawing` puts them together."""
