"""Slips in a model's name, and in the name of its key's variable."""

from pathlib import Path

import pytest
from scripted import finish

import harness_search as hs
from harness_search.cli import main
from harness_search.models.model import resolve_model

pytestmark = pytest.mark.usefixtures("in_tmp")


@pytest.fixture
def entries(server):
    entry = f'[{{0}}]\nname = "{{0}}"\nbase_url = "{server.url}"\n'
    Path("models.toml").write_text("".join(map(entry.format, ["small", "frontier", "gpt-4o-m"])))


@pytest.mark.parametrize(
    "command",
    [
        "check support --model fronteir",
        "eval support --model small --baseline Frontier",
        "eval support --model small --fallback frontir",
        "search support --model small --meta-model fronteir --budget-usd 1",
        "search support --model small --teacher fronteir",
        "run support Hello --model fronteir",
        "serve support --model small --fallback fronteir --port 0",
        "proxy --model fronteir --port 0",
        "export support --model fronteir --out out",
    ],
)
def test_every_verb_names_the_entry_that_was_meant(entries, server, capfd, command):
    assert main(command.split()) == 1
    assert "did you mean frontier?" in "".join(capfd.readouterr())
    assert not server.requests


@pytest.mark.parametrize(("name", "said"), [("fronteir", "did you mean"), ("minilm", "minilm")])
def test_a_wrong_embedding_model_stops_a_search_before_any_call(entries, server, name, said):
    small = server.model("small", lambda _: finish())
    with pytest.raises(hs.BadInput, match=said):
        hs.optimize("support", model=small, embedding_model=name, limit=2, run_dir="r")
    assert not server.requests and Path("r").exists() == (name == "minilm")


def test_a_real_model_may_have_nearly_an_entrys_name(entries, server):
    for name in ("gpt-4o", "x/frontier", "other"):
        assert resolve_model(name) == hs.Model(name)
    assert resolve_model("small2", base_url=server.url) == hs.Model("small2", server.url)


@pytest.mark.parametrize("variable", ["MY_SERVER_KEY", "QWEN3_8B_TOKEN", "GATEWAY"])
def test_a_missing_key_is_asked_for_by_name(variable):
    with pytest.raises(hs.BadInput, match=f"small needs a key; set {variable}$"):
        _ = hs.Model("small", api_key_env=variable).api_key


@pytest.mark.parametrize(
    "key", ["sk-made-up-4f9a71", "gsk_madeUp4f9a71", "MADEUP4F9A71C2E0B7QZ", "4f9a71c2", "abcdef"]
)
def test_a_key_pasted_as_the_variable_is_not_shown(key):
    with pytest.raises(hs.BadInput, match="not the key itself") as refused:
        _ = hs.Model("small", api_key_env=key).api_key
    assert key not in str(refused.value)
