"""A bank is stored once, and never judges a case that it holds."""

import copy
import json
import pickle
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from deploy.serving import answer, ask, serving
from hypothesis import given
from hypothesis import strategies as st
from scripted import last, say, text_of

import harness_search as hs
from harness_search.agents.rollout import bank_to_judge
from harness_search.cli import main
from harness_search.deploy.registry.policy import Forbidden
from harness_search.harness.bank import MAX_STEPS, Bank, SolvedStep
from harness_search.harness.pruning import pruned
from harness_search.runs.journal import Journal
from harness_search.search.banks import without_cases
from harness_search.search.solved_steps import solved_bank

pytestmark = pytest.mark.usefixtures("in_tmp")

TEAMS = {"parcel": "shipping", "invoice": "billing"}
CASES = [
    {"id": f"c{n}", "input": f"Ticket {n}: my {topic}", "expected": TEAMS[topic]}
    | {"split": "train" if n < 10 else "val" if n < 12 else "test"}
    for n, topic in enumerate([*TEAMS] * 12)
]
STEPS = Path("h/solved_steps.jsonl")


def step(*said, answer="shipping", **fields):
    messages = [{"role": "user", "content": text} for text in said]
    return SolvedStep(messages=messages, answer=answer, **fields)


def bank_of(cases, **fields):
    steps = [step(one["input"], answer=one["expected"], case=one["id"]) for one in cases]
    return Bank(steps=steps, labels=[*TEAMS.values()], **fields)


BANK = bank_of(CASES[:10])
ROUTED = hs.Harness(bank=BANK, router={"decide_above": 0})
SIMILAR = hs.Harness(bank=BANK, similar={"count": 100})


@pytest.fixture
def flags(server):
    """Of a task, and a model that knows nothing."""
    server.model("small", lambda _: say("unsure"))
    code = f"import harness_search as hs\ntask = hs.Task('Name the team.', {CASES})"
    Path("desk.py").write_text(code)
    return ["desk.py", "--model", "small", "--base-url", server.url]


def query(file, statement):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(statement).fetchone()[0]


def test_a_folder_holds_the_steps_as_lines_that_a_person_can_edit():
    odd = step("Größe\u2028\ud800", answer="billing")
    harness = ROUTED.model_copy(update={"bank": BANK.model_copy(update={"steps": [odd]})})
    harness.save("h")
    assert Path("h/harness.yaml").read_text().startswith("version: 2")
    assert "Größe" in STEPS.read_text() and hs.Harness.load("h") == harness
    line = json.dumps({"messages": [{"role": "user", "content": "Hi"}], "answer": "billing"})
    STEPS.write_text(f"\ufeff{STEPS.read_text()}\r\n{line}")
    edited = hs.Harness.load("h")
    assert len(edited.bank.steps) == 2 and len({edited.hash, harness.hash, ROUTED.hash}) == 3
    hs.Harness(rules=["Be kind."]).save("h")
    assert Path("h/harness.yaml").read_text().startswith("version: 1") and not STEPS.exists()
    assert hs.Harness.load(*Path("h/.earlier").iterdir()) == edited


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"messages": [', "not JSON"),
        (b"[]", "one JSON object"),
        (b"\xff", "UTF-8"),
        (b'{"messages": [{"role": "user", "content": "Hi"}]}', "`calls` or an `answer`"),
        (b'{"messages": [{"role": "user", "content": "Hi"}], "anser": ""}', "anser: there is no"),
        (b'{"messages": [{"role": "assistant"}], "answer": ""}', "message of the user's"),
        (b'{"messages": [{"role": "me"}], "answer": ""}', "chat format"),
    ],
)
def test_a_faulty_step_is_named_by_its_line(line, message):
    ROUTED.save("h")
    STEPS.write_bytes(STEPS.read_bytes() + b"\n" + line)
    with pytest.raises(hs.BadInput, match=f"fix line 12 of .*solved_steps.jsonl: .*{message}"):
        hs.Harness.load("h")


def test_steps_that_are_too_many_missing_or_elsewhere_are_refused():
    ROUTED.save("h")
    STEPS.write_text("not even parsed\n" * (MAX_STEPS + 1))
    with pytest.raises(hs.BadInput, match="over 100,000 steps"):
        hs.Harness.load("h")
    with pytest.raises(ValueError, match="at most 100,000"):
        Bank(steps=[None] * (MAX_STEPS + 1))
    STEPS.rename("elsewhere")
    with pytest.raises(hs.BadInput, match="is missing"):
        hs.Harness.load("h")
    STEPS.symlink_to("../elsewhere")
    with pytest.raises(hs.BadInput, match="outside the harness"):
        hs.Harness.load("h")


def test_everyday_operations_do_not_read_the_steps(monkeypatch):
    harness = hs.Harness(bank=bank_of(CASES), router={}, tools={"allow": ["gone"]})
    equal, name = pickle.loads(pickle.dumps(harness)), harness.hash
    assert equal.hash == name
    for bank in (harness.bank, equal.bank):
        monkeypatch.setitem(vars(bank), "steps", range(24))  # only its length is of any use
    assert harness == equal == copy.deepcopy(harness) and harness.model_copy().hash == name
    assert len(str(harness.content())) < 200 and "Ticket" not in repr(harness)
    (line,) = [line for line in harness.diff(hs.Harness()).splitlines() if "bank" in line]
    assert line.startswith("+bank: 24 solved steps, 2 labels")
    assert pruned(harness, []).bank is harness.bank
    assert pruned(harness.model_copy(update={"router": None}), []).bank is None


def test_a_journal_holds_a_bank_once_and_only_then_has_a_new_version():
    file = Path("run/journal.sqlite")
    with Journal(file.parent) as journal:
        journal.add_harness(hs.Harness())
        assert query(file, "PRAGMA user_version") == 1
        journal.add_harness(ROUTED)
        journal.add_harness(SIMILAR)
    assert query(file, "PRAGMA user_version") == 2
    assert query(file, "SELECT count(*) FROM banks") == 1
    assert query(file, "SELECT count(*) FROM harnesses WHERE content LIKE '%Ticket%'") == 0
    with Journal.reading(file.parent) as journal:
        stored = journal.harnesses()
    assert stored[ROUTED.hash] == ROUTED and stored[ROUTED.hash].bank is stored[SIMILAR.hash].bank


def test_a_case_is_judged_without_itself_and_served_with_the_whole_bank(server, flags):
    SIMILAR.save("h")
    for _ in range(2):
        assert main(["eval", *flags, "--harness", "h", "--split", "train", "--run-dir", "r"]) == 0
    assert main(["report", "r"]) == 0 and len(server.requests) == 10
    assert all(text_of(one).count(last(one)) == 1 for one in server.requests)
    assert {text_of(one).count("Ticket") for one in server.requests} == {8 + 1}
    assert main(["run", *flags, "--harness", "h", "--case", "c0"]) == 0
    with serving(*flags, "--harness", "h") as client:
        answer(ask(client, CASES[0]["input"]))
    assert [text_of(one).count("Ticket") for one in server.requests[10:]] == [10 + 1] * 2


@given(st.lists(st.integers(0, 8), min_size=1, max_size=30), st.integers(0, 8))
def test_no_step_of_a_conversation_judges_another(groups, own):
    steps = [step(f"say {at}", case=str(at), group=str(one)) for at, one in enumerate(groups)]
    unsolved = hs.Case("new", "yes", group=str(own), messages=[{"role": "user", "content": "yes"}])
    judging = bank_to_judge(Bank(steps=steps), hs.Task("", []), unsolved)
    assert str(own) not in {one.group for one in judging.steps}
    assert len(judging.steps) == len(steps) or own in groups


def test_a_case_is_found_under_another_id_but_an_id_alone_is_not_the_case():
    task, renumbered = hs.Task("", []), hs.Case("c5", " ticket 0: MY parcel")
    assert "c0" not in {one.case for one in bank_to_judge(BANK, task, renumbered).steps}
    assert bank_to_judge(BANK, task, hs.Case("c0", "From another file")) is BANK
    stateful = replace(task, setup=lambda case: None)
    assert bank_to_judge(BANK, stateful, replace(renumbered, data={"row": 1})) is BANK
    later_turn = Bank(steps=[step("Book it.", "Yes.", case="a")])
    assert not bank_to_judge(later_turn, task, hs.Case("a", "Book it.")).steps


@pytest.mark.parametrize("words", [50, 900])
def test_long_requests_that_begin_alike_are_told_apart_under_any_id(words):
    cases = [hs.Case(f"c{n}", f"{'Read this. ' * words}Ticket {n}", "billing") for n in range(5)]
    task, renumbered = hs.Task("", cases), replace(cases[0], id="other")
    bank = solved_bank(task, cases, [])
    for rest in (bank_to_judge(bank, task, renumbered), without_cases(bank, [renumbered])):
        assert {one.case for one in rest.steps} == {"c1", "c2", "c3", "c4"}


def test_a_request_that_every_fold_holds_goes_to_the_model(server):
    steps = [step(CASES[-1]["input"], answer="billing", case=str(n)) for n in range(5)]
    harness = hs.Harness(bank=Bank(steps=steps, labels=BANK.labels), router={}, similar={})
    model = server.model("small", lambda _: say("shipping"))
    assert hs.evaluate(hs.Task("Name the team.", CASES[-1:]), harness, model=model).accuracy == 0


@pytest.mark.parametrize("verb", ["run", "serve", "proxy", "eval", "export"])
def test_a_fitted_part_without_a_bank_is_refused(flags, capsys, verb):
    hs.Harness(router={}).save("h")
    more = {"run": ["Hi"], "export": ["--out", "out"]}.get(verb, [])
    assert main([verb, *flags[verb == "proxy" :], "--harness", "h", *more]) != 0
    assert "has `router` but no solved steps" in capsys.readouterr().err


@pytest.mark.parametrize("verb", ["run", "serve", "proxy"])
def test_a_missing_embedding_model_stops_the_start(server, flags, capsys, verb):
    hs.Harness(bank=bank_of(CASES, embedding_model="local/no/such"), router={}).save("h")
    assert main([verb, *flags[verb == "proxy" :], "--harness", "h", *["Hi"] * (verb == "run")]) != 0
    errors = capsys.readouterr().err
    assert "local/no/such" in errors and "Serving" not in errors and not server.requests


@pytest.fixture
def registry(server, flags):
    model = hs.Model("small", base_url=server.url)
    with hs.Registry.create("reg", "desk.py", model, user="olga") as registry:
        registry.grant("pat", "owner")
        yield registry


def failed(gate):
    return [check.name for check in gate.checks if not check.passed]


def test_a_registry_gates_stores_and_serves_a_bank(registry, flags):
    with pytest.raises(hs.BadInput, match="no solved steps"):
        registry.propose(hs.Harness(router={}))
    assert query("reg", "PRAGMA user_version") == 1
    with serving(*flags, "--registry", "reg") as client:
        assert answer(ask(client, "Where is my invoice?")) == "unsure"
        assert failed(registry.gate(registry.propose(ROUTED).id)) == []
        with hs.Registry("reg", "pat") as pat:
            pat.approve(2)
        assert answer(ask(client, "And my invoice?")) == "billing"
    assert registry.live().harness == ROUTED and registry.propose(SIMILAR).harness == SIMILAR
    assert query("reg", "SELECT count(*) FROM banks") == 1
    refitted = ROUTED.model_copy(update={"bank": bank_of(CASES[:8])})
    assert failed(registry.gate(registry.propose(refitted).id)) == ["gain", "chance"]
    registry.set(locked=["router"])
    with pytest.raises(Forbidden, match="locks"):
        registry.propose(refitted)


def test_a_registrys_search_adds_reported_cases_to_the_bank(server, flags):
    model = hs.Model("small", base_url=server.url)
    with hs.Registry.create("reg", "desk.py", model, ROUTED) as registry:
        with serving(*flags, "--registry", "reg", "--log") as client:
            wrong = {"id": ask(client, "A charge.").json()["id"], "verdict": "wrong"}
            assert client.post("/feedback", json=wrong | {"expected": "billing"}).is_success
        steps = registry.search(proposer=lambda brief: None).harness.bank.steps
    assert steps[:-1] == BANK.steps and (steps[-1].request, steps[-1].answer) == (
        "A charge.",
        "billing",
    )


def test_a_scopes_bank_is_not_promoted(registry):
    with pytest.raises(Forbidden, match="solved steps are a scope's data"):
        registry.promote(registry.propose(ROUTED, "acme").id)


def test_the_gate_takes_a_held_out_case_in_the_bank_only_cross_fitted(server, registry):
    leaky = SIMILAR.model_copy(update={"bank": bank_of(CASES)})
    assert "unseen" not in failed(registry.gate(registry.propose(leaky).id))
    assert server.requests and all(text_of(one).count(last(one)) == 1 for one in server.requests)
    code = Path("desk.py").read_text()[:-1]  # with a state, a request alone is not the case
    Path("desk.py").write_text(code.replace("'split'", "'row': 1, 'split'") + ", setup=id)")
    renamed = bank_of([case | {"id": "other"} for case in CASES])
    hidden = registry.propose(SIMILAR.model_copy(update={"bank": renamed}))
    assert failed(registry.gate(hidden.id)) == ["unseen"]
