"""A version goes live only on evidence that is whole and current, and a shadow never acts."""

import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from deploy.serving import answer, ask, serving
from scripted import call, finish, in_turn, last, say, text_of

import harness_search as hs
from harness_search.cli import main

TASK = '''
import re
from pathlib import Path
import harness_search as hs
from .helpers import same

WORD = re.compile("[a-z]+")

def note(text: str) -> str:
    """Nobody has said whether this writes."""
    with Path("../notes").open("a") as file:
        print(text, file=file)
    return "noted"

def grade(case, outcome):
    return same("".join(WORD.findall(outcome.answer)[:1]), case.expected)

splits = ["train", "val"] + ["test"] * 8
cases = [{"input": f"Gift {n}", "expected": "yes", "split": s} for n, s in enumerate(splits)]
task = hs.Task("Is it covered?", cases, [note], GRADE)
'''
HELPERS = "def same(a, b):\n    return _clean(a) == b\n\ndef _clean(text):\n    return text\n"
LESSON = ["gifts", ["gift"], "Such things are covered."]


def pupil(request):
    return finish("yes" if LESSON[2] in text_of(request) else "no")


def edit(name, old, new):
    file = Path("mine", name)
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def start(server, tmp_path, monkeypatch):
    """Makes a registry in which v2 is a lesson, and gives its proposer and its owner."""
    (tmp_path / "work/mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    with ExitStack() as opened:

        def make(grade="grade", script=pupil, helpers=HELPERS):
            Path("mine/task.py").write_text(TASK.replace("GRADE", grade))
            Path("mine/helpers.py").write_text(helpers)
            entry = '[{0}]\nname = "{0}-1"\nbase_url = "{1}"\nprice = [1, 2]\n'
            models = "".join(entry.format(name, server.url) for name in ("small", "judge"))
            Path("mine/models.toml").write_text(models)
            server.model("small-1", script)
            olga = hs.Registry.create("registry.sqlite", "mine", "small", user="olga")
            opened.enter_context(olga).grant("pat", "proposer")
            pat = opened.enter_context(hs.Registry("registry.sqlite", "pat"))
            pat.learn(*LESSON)
            return pat, olga

        yield make


@pytest.mark.parametrize(
    "change",
    [("helpers.py", "return text", "return 'no'"), ("task.py", "[a-z]+", "[a-z]")],
    ids=["a helper file", "a pattern"],
)
def test_evidence_is_stale_once_the_graders_code_is_edited(start, change, capfd):
    pat, olga = start()
    assert pat.gate(2).passed
    edit(*change)
    assert main(["registry", "approve", "2", "--user", "olga"]) == 1
    assert "is stale" in capfd.readouterr().err
    assert not pat.gate(2).passed  # by the edited code, and not by what this process had imported
    assert olga.live().id == 1


def test_evidence_is_stale_once_the_judges_entry_is_edited(start, server):
    pat, olga = start('hs.graders.judge("judge", "It is right.")')
    verdicts = [say("VERDICT: FAIL")] * 8 + [say("VERDICT: PASS")]
    server.model("judge-1", in_turn(*verdicts))
    assert pat.gate(2).passed
    edit("models.toml", "judge-1", "judge-2")
    with pytest.raises(hs.BadInput, match="is stale"):
        olga.approve(2)
    edit("models.toml", "judge-2", "judge-1")
    olga.approve(2)
    assert olga.live().id == 2


@pytest.mark.parametrize("side", ["yes", "no"], ids=["candidate", "incumbent"])
def test_the_gate_passes_nothing_while_a_case_is_ungraded(start, side):
    broken = f"lambda c, o: {{}}[0] if '9' in c.input and o.answer == {side!r} else grade(c, o)"
    pat, olga = start(broken)
    with pytest.raises(hs.HarnessSearchError, match="no score"):
        pat.gate(2)
    with pytest.raises(hs.BadInput, match="has no evidence"):
        olga.approve(2)


@pytest.mark.parametrize("action", ["gate", "recheck"])
def test_an_action_has_a_default_budget(start, server, action):
    costly = {"usage": {"prompt_tokens": 6_000_000, "completion_tokens": 0}}
    pat, olga = start()
    if action == "recheck":
        assert pat.gate(2).passed
        olga.approve(2)
    server.model("small-1", lambda request: pupil(request) | costly)
    arguments = {"gate": ["2"], "recheck": ["--force"]}[action]
    assert main(["registry", action, *arguments, "--user", "pat"]) == 1
    assert 0 < server.billed_usd < 20.1


def test_a_search_has_a_default_budget(start, server, capfd):
    costly = {"usage": {"prompt_tokens": 6_000_000, "completion_tokens": 0}}
    start(script=lambda request: pupil(request) | costly)
    edit("task.py", '["train", "val"]', '["train", "val"] * 20')
    main(["registry", "search", "--user", "pat"])
    assert 0 < server.billed_usd < 20.1 and "budget" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("loss", "said"),
    [
        ({"tools": {"allow": []}}, "hides note"),
        ({"decoding": {"answer_choices": ["yes"]}}, "rules out the answer 'no'"),
    ],
    ids=["an ungraded write", "a label"],
)
def test_the_gate_refuses_a_gain_that_loses_what_no_score_shows(start, server, loss, said):
    pat, _ = start()
    more = '[{"input": f"Loss {n}", "expected": "no", "split": "train"} for n in range(4)]'
    edit("task.py", "cases, [note]", f"cases + {more}, [note]")
    gate = pat.gate(pat.propose(hs.Harness(rules=[LESSON[2]], **loss)).id)
    (failed,) = [check for check in gate.checks if not check.passed]
    assert failed.name == "critic" and said in failed.detail and not server.requests


def test_a_registry_is_served_only_on_the_agent_that_it_was_gated_on(start, capfd):
    _, olga = start()
    olga.set(options={"agent": "openhands"})
    assert main(["serve", "mine", "--model", "small", "--registry", "registry.sqlite"]) == 1
    assert "gated with other agent" in capfd.readouterr().err


def test_a_shadow_does_not_run_a_tool_that_nobody_has_marked(start, server):
    def noter(request):
        messages = request["messages"]
        if messages[-1]["role"] != "tool":
            return call("note", text="live")
        if LESSON[2] in text_of(request) and last(request) == "noted":
            return call("note", text="shadow")
        return finish("noted" if "noted" in text_of(request) else "lost")

    pat, olga = start()
    assert pat.gate(2).passed
    olga.shadow(2)
    server.model("small-1", noter)
    with serving("mine", "--model", "small", "--registry", "registry.sqlite") as client:
        assert answer(ask(client, "A gift.")) == "noted"
        deadline = time.monotonic() + 20
        while not olga.status()[1]["shadow"] and time.monotonic() < deadline:
            time.sleep(0.01)
    assert Path("../notes").read_text() == "live\n"
    assert olga.status()[1]["shadow"] == {"agreed": 1, "cases": 1}


def test_saving_a_version_does_not_replace_another_harness(start, capfd):
    start()
    mine = hs.Harness(rules=("My own rule.",))
    mine.save("edited")
    assert main(["registry", "show", "2", "--save", "edited"]) == 1
    assert "new folder" in capfd.readouterr().err and hs.Harness.load("edited") == mine
    assert [main(["registry", "show", "2", "--save", "new"]) for _ in range(2)] == [0, 0]
