"""Every command on the page runs, in order."""

import json
import re
import shlex
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from deploy.serving import client_of, web_server
from deploy.tickets import PASSWORDS, TASK, ticket_model
from shop import submit

from harness_search.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "registry.md").read_text()
SERVE = ["serve", "mine", "--model", "small"]


def report_vouchers(app):
    with client_of(web_server(app)) as client:
        for number in range(900, 915):
            messages = [{"role": "user", "content": f"Ticket T{number}: my voucher"}]
            reply = client.post("/chat/completions", json={"messages": messages}).json()
            feedback = {"id": reply["id"], "verdict": "wrong", "expected": "promotions"}
            client.post("/feedback", json=feedback).raise_for_status()


@pytest.fixture
def mine(server, in_tmp, monkeypatch):
    rules = [PASSWORDS[2], "Send voucher to promotions."]
    server.model("small", ticket_model)
    server.model("frontier", lambda _: submit({"op": "change_rules", "add": rules}))
    (in_tmp / "mine").mkdir()
    (in_tmp / "mine/task.py").write_text(TASK.replace("tests=24", "tests=18"))
    entry = '[{0}]\nname = "{0}"\nbase_url = "{1}"\nprice = [1, 2]\n'
    models = "".join(entry.format(name, server.url) for name in ("small", "frontier"))
    (in_tmp / "mine/models.toml").write_text(models)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(
        "harness_search.deploy.web.web_server",
        lambda app: SimpleNamespace(run=lambda _: report_vouchers(app)),
    )


def test_the_page_runs(mine, capfd):
    for command in re.findall(r"(?m)^harness-search (.*)", PAGE):
        words = shlex.split(command, comments=True)
        free_port = ["--port", "0"] * (words[0] == "serve")
        assert main(words + free_port) == 0, (command, capfd.readouterr())
    shown = capfd.readouterr().out
    assert "12/24 -> 24/24" in shown

    exec(re.search(r"(?s)```python\n(.*?)```", PAGE)[1], {})
    assert "lesson gifts False" in capfd.readouterr().out
    assert main(["registry", "status", "--json"]) == 0
    versions = json.loads(capfd.readouterr().out)["versions"]
    assert [version["state"] for version in versions] == ["off", "off", "live", "off"]

    for words, why in (
        (["registry", "approve", "v4", "--user", "pat"], "pat is no owner"),
        (["registry", "promote", "4", "--user", "pat"], "live in 0 narrower scopes"),
        ([*SERVE, "--log"], "go with --registry"),
        ([*SERVE, "--registry", "registry.sqlite", "--instructions", "Hm."], "other instructions"),
    ):
        assert main(words) == 1
        assert why in capfd.readouterr().err
    assert main(["registry", "show", "2", "--save", "second"]) == 0
    assert main(["registry", "propose", "second", "--user", "pat"]) == 0
