"""A pytest plugin that chooses the number of workers for `-n auto`."""

import os
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """None for named files. Otherwise one more than the cores, as many tests wait."""
    paths = (Path(argument.partition("::")[0]) for argument in config.args)
    return 0 if all(map(Path.is_file, paths)) else (os.cpu_count() or 1) + 1
