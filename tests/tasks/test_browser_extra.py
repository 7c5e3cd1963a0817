import sys

import pytest
from scripted import finish

from harness_search.cli import main


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("name", ["playwright", "website"])
def test_a_browser_task_gives_the_install_command(name, server, in_tmp, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "playwright", None)
    server.model("small", lambda _: finish())
    assert main(["eval", name, "--model", "small", "--base-url", server.url]) != 0
    (error,) = [line for line in capfd.readouterr().err.splitlines() if "playwright" in line]
    assert error.startswith("error: ") and "pip install 'harness-search[browser]'" in error
    assert not server.requests
