"""A search with a router, similar steps and held arguments."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from scripted import call, finish, last, say, text_of

import harness_search as hs
from harness_search.cli import main
from harness_search.common.data import digest
from harness_search.harness.bank import Bank, SolvedStep
from harness_search.harness.fitted_settings import Router
from harness_search.reports.runs import read_run
from harness_search.search.proposers import overview, views
from harness_search.search.proposers.brief import TrainResults
from harness_search.search.proposers.external import WaitingForEdit

pytestmark = pytest.mark.usefixtures("in_tmp")

TOPICS = {"billing": "invoice", "delivery": "parcel", "login": "password"}
SIZES = {"train": 6, "val": 2, "test": 2}


def tickets():
    return [
        {"id": f"{split}-{label}-{n}", "expected": label, "split": split}
        | {"input": f"about my {word} {digest(split, label, n)[:4]}"}
        for (label, word), (split, size) in product(TOPICS.items(), SIZES.items())
        for n in range(size)
    ]


def inputs(split):
    return [row["input"] for row in tickets() if row["split"] == split]


def search(server, task=None, script=lambda _: say("no idea"), **options):
    options = {"run_dir": "run", "embedding_model": "none"} | options
    task = task or hs.Task("Label it.", tickets())
    return hs.optimize(task, model=server.model("small", script), **options)


def splits_in(harness):
    return {step.case.split("-")[0] for step in harness.bank.steps}


def adds_router(brief):
    return brief.harness.model_copy(update={"router": Router(decide_above=0)})


def summaries(folder="run"):
    return [one.edit.summary for one in read_run(Path(folder), "").proposed]


def test_the_miner_begins_with_a_router_and_refits_it_on_validation(server):
    run = search(server)
    assert (run.before, run.after) == (0, 1)
    assert summaries() == ["let a router decide each step"]
    assert splits_in(run.best) == {"train", "val"}
    assert run.best.bank.labels == tuple(TOPICS)
    assert run.start == hs.Harness()
    assert hs.Harness.load(run.best_dir) == run.best
    assert read_run(Path("run"), "").plan.subjects["best"][1] == run.best.hash


def test_a_search_that_ends_on_validation_is_not_refitted_on_it(server):
    assert splits_in(search(server, proposer=adds_router, final_split="val").best) == {"train"}


def test_unsure_cases_go_to_a_model_that_does_better_and_no_hints_are_raced(server):
    rows = tickets()
    for row in rows:  # nothing in their spelling says what these are about
        if row["id"].endswith("-0"):
            row["input"] = f"about my thing {digest(row['id'])[:4]}"
    answers = {row["input"]: row["expected"] for row in rows}

    def reads_with_examples(request):
        return say(answers.get(last(request), "?") if len(request["messages"]) > 2 else "no idea")

    run = search(server, hs.Task("Label it.", rows), reads_with_examples)
    assert run.after == 1
    assert run.best.similar and run.best.router.decide_above != 0
    assert not run.best.examples and not run.best.skills


@pytest.mark.parametrize("only", [["examples"], ["decoding"]])
def test_a_locked_router_is_not_proposed(server, only):
    search(server, only=only)
    assert summaries() and not any("router" in summary for summary in summaries())


def test_no_router_is_proposed_that_is_no_better_than_a_constant(server):
    rows = [row | {"input": f"ticket {at * 7919 % 1000}"} for at, row in enumerate(tickets())]
    search(server, hs.Task("Label it.", rows), only=["router"])
    assert summaries() == []


def test_no_router_is_proposed_where_only_the_instructions_name_a_label(server):
    search(server, hs.Task("Say billing, delivery, login or fraud.", tickets()), only=["router"])
    assert summaries() == []


@hs.tool(side_effects=True)
def refund() -> str:
    """Pay the customer back."""
    return "Refunded."


def test_a_router_is_refused_where_the_grader_cannot_see_a_write(server):
    task = hs.Task("Label it, and refund where due.", tickets(), [refund])
    assert not search(server, task, lambda _: finish("?")).best.needs_bank
    # Logs show which cases need the write, but no score would show a router that skips it.
    called = call("refund")["tool_calls"][0] | {"id": "c"}
    refunds = [
        {"role": "assistant", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "c", "content": "Refunded."},
    ]
    logs = [
        [
            {"role": "user", "content": row["input"]},
            *refunds * (row["expected"] == "billing"),
            {"role": "assistant", "content": row["expected"]},
        ]
        for row in tickets()
    ]
    task = replace(task, teacher=[{"messages": log} for log in logs])
    run = search(server, task, lambda _: finish("?"), proposer=adds_router, run_dir="logs")
    assert not run.best.needs_bank
    assert "the router may decide against refund" in "".join(run.warnings)


def test_proposers_read_an_account_of_the_bank_and_the_routes_of_a_try(server):
    seen = []

    def proposer(brief):
        harness = adds_router(brief)
        case = brief.train["train-login-0"]
        seen.append(views.trajectory(brief.try_case(harness, case.id), case))
        seen.append(str(overview.edit_sections(replace(brief, harness=harness), TrainResults({}))))
        return harness

    search(server, proposer=proposer)
    assert "Router: login" in seen[0] and "the model was not asked" in seen[0]
    assert "18 solved steps, 3 labels" in seen[1] and "my parcel" not in seen[1]


def own_bank():
    steps = (
        SolvedStep(messages=[{"role": "user", "content": row["input"]}], answer=row["expected"])
        for row in tickets()
        if row["split"] != "test"
    )
    return Bank(steps=tuple(steps), labels=tuple(TOPICS))


def test_a_starting_harness_keeps_its_bank_and_no_proposer_meets_its_validation_cases(server):
    start, banks = hs.Harness(bank=own_bank(), similar={"count": 30}), []

    def proposer(brief):
        banks.append((brief.harness.bank, brief.start.bank, len(brief.bank().steps)))
        return adds_router(brief)

    run = search(server, harness=start, proposer=proposer)
    assert run.start == start and run.best.router and run.best.bank == start.bank
    assert set(banks) == {(None, None, 18)}
    on_train = [text_of(one) for one in server.sent_to("small") if last(one) in inputs("train")]
    assert on_train and not any(map("".join(on_train).count, inputs("val")))


@pytest.mark.parametrize("former", [None, "billing"])
def test_a_starting_bank_learns_a_label_that_has_come_since(server, former):
    steps = [
        step.model_copy(update={"answer": former}) if step.answer == "login" else step
        for step in own_bank().steps
        if former or step.answer != "login"
    ]
    bank = Bank(steps=steps, labels=("billing", "delivery"))
    start = hs.Harness(bank=bank, router={"decide_above": 0})
    run = search(server, harness=start)
    assert run.start == start and run.before < run.after == 1
    assert len(run.best.bank.steps) == len(own_bank().steps)
    assert "no step of login" in "".join(run.warnings)
    run = search(server, harness=start, final_split="val", run_dir="val")
    assert {s.case.split("-")[0] for s in run.best.bank.steps if s.answer == "login"} == {"train"}


def test_spellings_of_a_label_that_the_grader_takes_for_one_are_one_label(server):
    ways = [str, str.upper, " {} ".format]
    rows = [row | {"expected": ways[at % 3](row["expected"])} for at, row in enumerate(tickets())]
    run = search(server, hs.Task("Label it.", rows))
    assert run.best.bank.labels == run.best.decoding.answer_choices == tuple(TOPICS)
    assert run.after == run.no_model.measurement.accuracy.value == 1


def test_json_answers_get_similar_steps(server):
    rows = [row | {"expected": {"topic": row["expected"]}} for row in tickets()]
    search(server, hs.Task("Label it.", rows), only=["similar"])
    assert summaries()[-1] == "show the 4 most similar solved steps"


def test_the_miner_asks_for_no_embedding_model_for_free_text(server):
    rows = [row | {"expected": row["input"][-4:]} for row in tickets()]
    run = search(server, hs.Task("Find the code.", rows), embedding_model=None, only=["similar"])
    assert not any("embedding" in line for line in run.warnings)


def test_an_external_proposers_folder_holds_no_bank(server):
    start = hs.Harness(bank=own_bank(), similar={"count": 2})
    with pytest.raises(WaitingForEdit):
        search(server, harness=start, proposer="external")
    files = [*Path("run/external").rglob("*"), Path("run/external.json")]
    texts = [file.read_text() for file in files if file.is_file()]
    assert any("18 solved steps" in text for text in texts)
    assert not any(map("".join(texts).count, inputs("val")))


def test_a_search_goes_on_without_an_embedding_model_and_a_resume_keeps_to_that(server):
    news = []
    options = {"proposer": adds_router, "embedding_model": None}  # tests cannot reach the hub
    run = search(server, on_progress=lambda progress: news.append(progress.news or ""), **options)
    assert run.after == 1 and run.best.bank.embedding_model is None
    assert sum("no embedding model" in line for line in news) == 1
    again = search(server, **options)
    assert again.best == run.best and "no embedding model" in "".join(again.warnings)
    with pytest.raises(hs.BadInput, match="other embedding model"):
        search(server, proposer=adds_router)


def test_a_search_that_needs_no_bank_asks_for_no_embedding_model(server):
    run = search(server, proposer=lambda _: hs.Harness(rules=["Be brief."]), embedding_model=None)
    assert run.best.bank is None and not any("embedding" in line for line in run.warnings)


def test_the_command_takes_an_embedding_model(server, capsys):
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, tickets())))
    server.model("small", lambda _: say("no idea"))
    command = ["search", "cases.jsonl", "--instructions", "Label it.", "--model", "small"]
    command += ["--base-url", server.url, "--run-dir", "run", "--embedding-model", "none"]
    assert main(command) == 0
    assert hs.Harness.load("run/best").router
    assert "embedding model" not in "".join(capsys.readouterr())
