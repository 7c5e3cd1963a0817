import gc
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from huggingface_hub import constants as hub
from hypothesis import settings
from scripted import Server

# Many tests start a process, which would otherwise compile its libraries each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test workers already take every core
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A background job ignores Ctrl-C, and so would the processes that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--real-model", action="store_true", help="also run a real local model")
    parser.addoption("--ray", action="store_true", help="also start a Ray cluster on loopback")
    parser.addoption("--examples", action="store_true", help="also run the agents in examples/")


def pytest_collection_modifyitems(config, items):
    for marker in ("real_model", "ray", "examples"):
        if not config.getoption(marker):
            costly = [item for item in items if item.get_closest_marker(marker)]
            config.hook.pytest_deselected(items=costly)
            items[:] = [item for item in items if item not in costly]


def pytest_collection_finish():
    """Keep the garbage collector from walking the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The hub is offline and its caches are empty, here and in the processes that a test starts."""
    if item.get_closest_marker("real_model"):
        from harness_search.models.embeddings import local

        try:
            return (yield)
        finally:
            local.load.cache_clear()  # or later tests would find the model loaded
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        settings = {"HF_HUB_OFFLINE": "1"}
        settings |= {name: str(Path(folder, name)) for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE")}
        for name, value in settings.items():
            patch.setenv(name, value)
            patch.setattr(hub, name, value)  # it reads the environment once
        return (yield)


def pytest_runtest_setup(item):
    from harness_search.tools.workspace import chromium, sandbox

    for marker, module in (("needs_sandbox", sandbox), ("needs_chromium", chromium)):
        if item.get_closest_marker(marker) and (reason := module.unavailable()):
            pytest.skip(reason)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HARNESS_SEARCH_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skips are not allowed: {report.longrepr}"
    return report


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def in_tmp(tmp_path, monkeypatch):
    """Work in an empty folder, so that `runs/` is made there."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
