"""A pytest plugin: under `-n auto`, a run of named test files starts no workers."""

from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    paths = (Path(argument.partition("::")[0]) for argument in config.args)
    return 0 if all(map(Path.is_file, paths)) else None
