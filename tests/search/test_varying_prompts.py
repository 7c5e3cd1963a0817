"""Logs whose system prompt holds the date and a customer's name."""

import json
from pathlib import Path

import pytest
from deploy.serving import serving
from scripted import call, last, say, text_of

import harness_search as hs
from harness_search.cli import main

NAMES = ["Anna Berg", "Omar Diaz", "Mei Chen", "Ivan Roth", "Zoe Park"]


def asked(n):
    prompt = f"You are the front desk. Today is 2027-01-{10 + n % 9}. The guest is {NAMES[n % 5]}."
    return [{"role": "system", "content": prompt}, {"role": "user", "content": f"Cancel room {n}"}]


@pytest.fixture(params=["tools", "no tools"])
def logs(request, in_tmp):
    with Path("logs.jsonl").open("w") as file:
        for n in range(30):
            date = f"2027-01-{10 + n % 9}"
            reply = call("cancel", date=date) if request.param == "tools" else say(date)
            reply = {"role": "assistant"} | reply
            line = {"version": 1, "id": str(n), "messages": [*asked(n), reply], "tools": []}
            print(json.dumps(line | {"model": "large"}), file=file)
    return "logs.jsonl"


def needs_a_rule(request):
    own = request["messages"][0]["content"].rpartition("Today is ")[2][:10]
    if "Give the date" not in text_of(request):
        return say("Sorry")
    return call("cancel", date=own) if request.get("tools") else say(own)


def test_a_prompt_that_copies_one_customers_is_rejected(server, logs):
    prompts = ["Give the date to {name}.", "Give the date. Today is {date}."]
    prompts += ["Give the date. Today is <varies>.", "Give the date."]
    briefs = []

    def propose(brief):
        briefs.append(brief)
        *_, date, _, _, _, name, _ = next(iter(brief.train.values())).messages[0]["content"].split()
        return hs.Harness(prompt=prompts.pop(0).format(date=date, name=name)) if prompts else None

    model = server.model("small", needs_a_rule)
    result = hs.optimize(logs, model=model, proposer=propose, embedding_model="none", workers=1)
    assert briefs[0].task.instructions.endswith("Today is <varies>. The guest is <varies>.")
    assert ["that varies" in one.reason for one in briefs[-1].rejections] == [True] * 3
    assert result.best.prompt == "Give the date."
    assert all(text_of(sent).count("Today is") <= 1 for sent in server.requests)


@pytest.mark.parametrize("logs", ["no tools"], indirect=True)
def test_the_proxy_sends_what_the_search_measured(server, logs):
    assert main(["check", logs]) == 0
    model = server.model("small", needs_a_rule)
    better = hs.Harness(prompt="Give the date.")
    result = hs.optimize(logs, model=model, proposer=lambda _: better, embedding_model="none")
    measured = [sent["messages"] for sent in server.requests if "Give the" in text_of(sent)]
    server.requests.clear()
    served = ["--model", "small", "--base-url", server.url, "--harness", str(result.best_dir)]
    with serving(*served, verb="proxy") as client:
        for n in range(30):
            reply = client.post("/chat/completions", json={"messages": asked(n)})
            assert reply.json()["choices"][0]["message"]["content"] == f"2027-01-{10 + n % 9}"
    assert measured
    assert all(one in [sent["messages"] for sent in server.requests] for one in measured)


def test_the_meta_model_is_told_what_varies(server, logs):
    meta, small = server.model("meta", lambda _: say("No.")), server.model("small", needs_a_rule)
    hs.optimize(logs, model=small, proposer="meta", meta_model=meta, embedding_model="none")
    assert "copy no part that varies" in text_of(server.sent_to("meta")[0])


@pytest.mark.parametrize("part", ["examples", "similar"])
def test_an_example_shows_the_date_that_it_uses_and_not_the_name(server, logs, part):
    def propose(brief):
        case = next(iter(brief.train.values()))
        example = {"input": case.input, "answer": case.expected, "calls": case.data["calls"]}
        return hs.Harness.model_validate({part: [example] if part == "examples" else {}})

    model = server.model("small", needs_a_rule)
    hs.optimize(logs, model=model, proposer=propose, embedding_model="none")
    shown = [sent["messages"][1:-1] for sent in server.requests if len(sent["messages"]) > 2]
    assert shown
    for first, reply, *_ in shown:
        date = first["content"].removeprefix("[In this example only: Today is ")[:10]
        assert date in json.dumps(reply)
        assert "guest" not in first["content"]


def test_check_takes_the_teacher_that_it_suggests(server, in_tmp, capsys):
    Path("asks.csv").write_text("input\n" + "".join(f"Question {n}\n" for n in range(30)))
    assert main(["check", "asks.csv"]) == 1
    assert "--teacher" in capsys.readouterr().out
    server.model("small", lambda request: say(last(request)))
    served = ["--model", "small", "--base-url", server.url, "--price", "0,0"]
    for more in ([], served):
        assert main(["check", "asks.csv", "--teacher", "large", *more]) == 0
        assert "will answer 30 cases" in capsys.readouterr().out


def test_a_search_with_nothing_to_learn_from_suggests_a_teacher(server, in_tmp):
    cases = [{"input": f"Question {n}"} for n in range(12)]
    task = hs.Task("Help.", cases, grade=lambda _, outcome: outcome.answer == "open sesame")
    model = server.model("small", lambda _: say("No"))
    result = hs.optimize(task, model=model, proposer=lambda _: None, embedding_model="none")
    assert any("--teacher" in text for text in result.warnings)
