"""The method without a language model, the model's share, and the worst labels and tools."""

import json
from pathlib import Path

import httpx
import pytest
from scripted import call, finish, last, say

import harness_search as hs
from harness_search.cli import main

ODD = "<b>[red]x[/red]|*y*</b>"
TOPICS = {"card": "my card is lost", "loan": "I want to borrow money", ODD: "what a strange day"}
SPLITS = ["train"] * 5 + ["val"] * 2 + ["test"] * 3


def labelled(tested=3, **keywords):
    cases = [
        {"input": f"{text}, number {n}", "expected": label, "split": split}
        for label, text in TOPICS.items()
        for n, split in enumerate(SPLITS[:7] + ["test"] * tested)
    ]
    return hs.Task("Name the topic.", cases, **keywords)


def knows_topics(request):
    return say(next(label for label, text in TOPICS.items() if text in last(request)))


def search(task, model, **keywords):
    return hs.optimize(task, model=model, proposer=lambda _: None, run_dir="run", **keywords)


def logs(**more):
    def log(number, split):
        function = {"name": "balance", "arguments": "{}"}
        made = {"id": "a", "type": "function", "function": function}
        messages = [
            {"role": "user", "content": f"How much money is in account {number}?"},
            {"role": "assistant", "content": None, "tool_calls": [made]},
            {"role": "tool", "tool_call_id": "a", "content": "12"},
            {"role": "assistant", "content": "You have 12."},
        ]
        return {"messages": messages, "split": split, **more}

    Path("logs.jsonl").write_text("\n".join(json.dumps(log(*one)) for one in enumerate(SPLITS)))
    return "logs.jsonl"


pytestmark = pytest.mark.usefixtures("in_tmp")


def test_a_router_that_matches_the_model_is_free_and_is_saved_for_serving(server):
    model = server.model("small", knows_topics)
    found = search(labelled(25), model, max_rollouts=162)
    alone = found.no_model
    assert alone.is_enough and alone.summary.startswith("No language model is needed:")
    assert (alone.measurement.accuracy.value, alone.measurement.cases) == (1, 75)
    assert (alone.measurement.tokens_per_case, alone.measurement.usd_per_case) == (0, 0)
    assert (found.model_share, alone.measurement.model_share) == (1, 0)
    assert found.rollouts == len(server.requests)
    stored = json.loads(Path("run/result.json").read_text())["no_model"]
    assert (stored["is_enough"], stored["harness_dir"]) == (True, str(alone.harness_dir))

    saved = hs.Harness.load(alone.harness_dir)
    assert hs.solve(labelled(), saved, "help, my card is lost", model=model) == "card"
    assert found.rollouts == len(server.requests)
    assert {step.request[-1] for step in saved.bank.steps} == set("0123456")  # no test case


def test_a_tie_on_a_few_cases_does_not_recommend_it(server):
    alone = search(labelled(), server.model("small", knows_topics)).no_model
    assert alone.measurement.accuracy.value == 1 and not alone.is_enough
    assert "on 9 cases, a loss of 5 points is not ruled out" in alone.summary
    assert "To use it" not in alone.summary


def test_a_lead_does_not_recommend_it_where_a_label_always_fails(server):
    odd = [{"input": f"my card is lost, oddly {n}", "expected": "odd"} for n in range(3)]
    cases = [*labelled(25).cases, *(one | {"split": "test"} for one in odd)]
    cases += [{"input": f"zzz {n}", "expected": "odd", "split": "train"} for n in range(3)]
    model = server.model("small", lambda r: say("odd" if "odd" in last(r) else "card"))
    alone = search(hs.Task("Name it.", cases), model).no_model
    assert alone.measurement.accuracy.value > 0.9 and not alone.is_enough
    assert "no reason to drop the model: it fails every case of odd." in alone.summary


def test_a_model_that_does_better_is_said_to(server):
    cases = [
        {"input": f"{n}", "expected": "big" if n > 500 else "small", "split": split}
        for split, numbers in {"train": (1, 2, 901, 902), "val": (3, 903)}.items()
        for n in numbers
    ]
    cases += [{"input": "90", "expected": "small", "split": "test"}]
    cases += [{"input": "904", "expected": "big", "split": "test"}]
    model = server.model("small", lambda r: say("big" if int(last(r)) > 500 else "small"))
    alone = search(hs.Task("Big or small?", cases), model).no_model
    assert (alone.is_enough, alone.harness_dir) == (False, None)
    assert "50.0%, against 100.0%" in alone.summary and "does not show" in alone.summary


def test_matching_a_model_that_mostly_fails_is_not_enough(server):
    labels = list(TOPICS)
    cases = [
        {"input": f"{text}, number {n}", "expected": labels[at - (n > 7)], "split": split}
        for at, text in enumerate(TOPICS.values())
        for n, split in enumerate(SPLITS)
    ]
    alone = search(hs.Task("Name the topic.", cases), server.model("small", knows_topics)).no_model
    assert alone.measurement.accuracy.value == pytest.approx(1 / 3)
    assert not alone.is_enough and "both mostly fail" in alone.summary


def test_on_logs_it_chooses_when_to_speak_and_no_judge_is_asked(server):
    model = server.model("small", lambda _: say("You have 12."))
    alone = search(logs(), model).no_model
    assert alone.measurement.by_kind == {"call": 1, "text": 1}
    assert alone.needs_text and "It writes no text" in alone.summary
    routed = hs.evaluate(logs(), alone.harness_dir, model=model)
    assert routed.model_share == 0 < routed.measurements["harness"].tokens_per_case

    judge = server.model("judge", lambda _: say("VERDICT: PASS"))
    assert search(logs(), model, judge=judge).no_model.measurement.by_kind == {"call": 1, "text": 0}
    assert hs.evaluate(logs(), alone.harness_dir, model=model, judge=judge).model_share == 0.5
    assert not server.sent_to("judge")


def test_it_is_left_out_where_a_tool_may_write_or_a_judge_is_needed(server, in_tmp):
    made = []

    def note(text: str) -> str:
        """Keep a note."""
        made.append(text)
        return "Kept."

    model = server.model("small", lambda request: finish("card"))
    alone = search(labelled(tools=[note]), model).no_model
    assert alone.measurement is None and "really run note" in alone.summary and not made

    judge = server.model("judge", lambda _: say("yes"))
    task = labelled(grade=lambda case, outcome: outcome.ask(judge, outcome.answer) == "yes")
    model = server.model("small", knows_topics)
    found = hs.optimize(task, model=model, proposer=lambda _: None)
    assert found.no_model.measurement is None and "the judge" in found.no_model.summary
    assert len(server.sent_to("judge")) == found.rollouts


def test_it_makes_no_write_and_stores_no_key_that_a_tool_returns(server, monkeypatch):
    made, key = [], "sk-8f7a6b5c4d3e2f"
    monkeypatch.setenv("SHOP_API_KEY", key)

    @hs.tool(side_effects=True)
    def refund(order: str) -> None:
        """Pay an order back."""
        made.append(order)

    @hs.tool(side_effects=False)
    def track(order: str) -> str:
        """Find an order."""
        return f"See /orders/{order}?key={key}"

    def grade(case, outcome):
        right = case.expected, {"order": case.input.split()[-1]}
        return [(one.name, one.arguments) for one in outcome.calls] == [right]

    cases = [
        {"input": f"{name} order A{n}", "expected": name, "split": split}
        for name in ("refund", "track")
        for n, split in enumerate(SPLITS)
    ]
    task = hs.Task("Help.", cases, tools=[refund, track], grade=grade)
    alone = search(task, server.model("small", lambda _: finish())).no_model
    assert alone.measurement.accuracy.value == 1 and not made
    assert "?key=[key]" in (alone.harness_dir / "solved_steps.jsonl").read_text()
    assert key.encode() not in Path("run/journal.sqlite").read_bytes()


def test_it_is_not_recommended_where_it_would_never_make_a_write(server):
    tools = [{"type": "function", "function": {"name": name}} for name in ("balance", "alert")]
    alone = search(logs(tools=tools), server.model("small", lambda _: say("Hello."))).no_model
    assert alone.measurement.accuracy.value == 1
    assert (alone.is_enough, alone.harness_dir) == (False, None)
    assert "never chooses alert" in alone.summary


def test_a_label_without_a_solved_case_costs_only_its_own_cases(server):
    cases = [*labelled().cases, {"input": "zzz", "expected": "rare", "split": "test"}]
    alone = search(hs.Task("Name it.", cases), server.model("small", lambda _: say("?"))).no_model
    assert (alone.measurement.accuracy.value, alone.harness_dir) == (0.9, None)
    assert "never chooses rare" in alone.summary


def test_a_program_that_a_router_answers_is_not_said_to_miss_the_model(server):
    def agent(request, base_url, api_key):
        messages = [{"role": "system", "content": "Name the topic."}]
        body = {"model": "any", "messages": [*messages, {"role": "user", "content": request}]}
        headers = {"Authorization": f"Bearer {api_key}"}
        reply = httpx.post(f"{base_url}/chat/completions", json=body, headers=headers).json()
        return reply["choices"][0]["message"]["content"]

    model = server.model("small", knows_topics)
    router = search(labelled(), model).no_model.harness_dir
    keywords = {"harness": router, "model": model, "limit": 2}
    found = hs.optimize(labelled(agent=agent), proposer=lambda _: None, **keywords)
    assert (found.after, found.model_share, found.measurements["best"].tokens_per_case) == (1, 0, 0)
    assert not any("never called" in text for text in found.warnings)
    assert "own program" in found.no_model.summary


def test_a_task_of_free_answers_has_no_such_method(server):
    cases = [{"input": f"{n}", "expected": f"{n}"} for n in range(12)]
    found = search(hs.Task("Repeat.", cases), server.model("small", lambda r: say(last(r))))
    assert found.as_json()["no_model"] is None and not found.worst


def test_eval_counts_the_worst_tools(server):
    measured = hs.evaluate(logs(), model=server.model("small", lambda _: say("Hello.")))
    assert measured.as_json()["worst"] == [
        {"kind": "tool", "name": "balance", "cases": 3, "right": 0}
    ]
    model = server.model("small", lambda _: call("balance"))
    assert not hs.evaluate(logs(), model=model).worst


def test_the_terminal_and_the_report_show_it_all_with_labels_as_text(server, capsys):
    server.model("small", lambda _: say("card"))
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, labelled().cases)))
    words = f"search cases.jsonl --model small --base-url {server.url} --price 1,2 --only decoding"
    assert main([*words.split(), "--proposer", "settings", "--limit", "30", "--run-dir", "r"]) == 0
    shown = capsys.readouterr().out
    assert f"Worst labels, with the cases right: {ODD} (0 of 3), loan (0 of 3)" in shown
    assert " no model " in shown and "No language model is needed" in shown
    assert "the model decides 100.0% of cases" in shown

    report = hs.report("r", html="r.html", markdown="r.md", csv="r.csv")
    assert report.as_json()["decisions"][0]["no_model"]["measurement"]["accuracy"]["value"] == 1
    page, markdown = Path("r.html").read_text(), Path("r.md").read_text()
    for text in (page, markdown):
        assert "No language model is needed" in text and "Worst labels and tools" in text
        assert "Model decides" in text and ODD not in text
    assert "&lt;b&gt;[red]x" in page and r"\<b\>\[red\]x" in markdown


def test_a_harness_that_uses_no_token_saves_the_baselines_whole_cost(server):
    model, baseline = (server.model(name, knows_topics) for name in ("small", "frontier"))
    folder = search(labelled(), model).no_model.harness_dir
    hs.evaluate(labelled(), folder, model=model, baseline=baseline, run_dir="eval")
    (decision,) = hs.report("eval", html="r.html", margin=0.5).decisions
    assert (decision.verdict, decision.cost_ratio) == ("switch", 0)
    page = Path("r.html").read_text()
    assert "A switch saves 100.0% of the cost" in page and "no known price" not in page
    assert "<h1>Switch to the harness: it decides without small</h1>" in page
    assert "small decides none of the cases. The harness scores" in page
