"""Makes plain `pytest` validate the notebooks. As `addopts`, these options would stop the other
tests from running on a machine without nbval."""

# These hold no doctest, and collecting one would mean importing them.
collect_ignore = ["conftest.py", "tests/conftest.py", "tests/browser.py"]


def pytest_configure(config):
    config.option.nbval = True
    config.option.nbval_current_env = True
    config.option.nbval_sanitize_with = str(config.rootpath / "tests" / "nbval-sanitise.cfg")
