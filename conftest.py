from importlib.util import find_spec

# Lets `pytest notebooks` compare outputs as `stridewidgets check notebooks` does.
pytest_plugins = ["stridewidgets.workshop.checking.nbval_settings"] if find_spec("nbval") else []

# These hold no doctest, and collecting one would mean importing them.
collect_ignore = ["conftest.py", "tests/conftest.py", "tests/browser.py"]
