"""A server hands over when its small model is down, and says what it does not apply to."""

import time

import pytest
from deploy.serving import answer, ask, serving
from deploy.test_proxy import HELLO, health, proxy, tool, upstream  # noqa: F401
from scripted import call, error, in_turn, say

import harness_search as hs
from harness_search.cli import main
from harness_search.harness.searched_for import SearchedFor

# ruff: noqa: F811


@pytest.mark.parametrize("verb", ["proxy", "serve"])
@pytest.mark.parametrize("fault", [error(503), error(401), error(429, Retry_After="30")])
def test_the_fallback_answers_at_once(upstream, tmp_path, caplog, verb, fault):
    upstream.model("small", lambda _: fault)
    upstream.model("large", lambda _: say("From the large one"))
    (tmp_path / "cases.csv").write_text("input,expected\nHi,Hello\n")
    task = ["cases.csv"] * (verb == "serve")
    with serving(*task, "--model", "small", "--fallback", "large", verb=verb) as client:
        started = time.monotonic()
        assert {answer(ask(client, text)) for text in "AB"} == {"From the large one"}
        assert time.monotonic() - started < 10
        counts = health(client)
    assert (counts["handovers"], counts["outages"], counts["errors"]) == (2, 2, 0)
    assert len(upstream.sent_to("small")) == (1 if fault.status == 429 else 2)
    assert "The fallback takes over" in caplog.text


def test_a_request_that_neither_model_answers_is_an_error(proxy, upstream):
    upstream.model("large", lambda _: error(401))
    with proxy(lambda _: error(401), "--fallback", "large") as client:
        assert ask(client, "Hi").status_code == 502
        assert health(client)["errors"] == 1


def test_a_measurement_with_a_fallback_stops(upstream):
    small = upstream.model("small", lambda _: error(401))
    large = upstream.model("large", lambda _: say("a"))
    task = hs.Task("Help.", [{"input": f"Hi {n}", "expected": "a"} for n in range(12)])
    with pytest.raises(hs.Outage):
        hs.evaluate(task, model=small, fallback=large)


def test_each_cause_of_passing_a_request_on_is_told_once(proxy, tmp_path, caplog):
    hs.Harness(rules=("Be brief.",)).save(tmp_path / "mine")
    SearchedFor(system_prompts=("Refund orders.",), tools=("refund", "find")).save(
        tmp_path / "mine"
    )
    with proxy(lambda _: say("Hi"), "--harness", "mine") as client:
        for tools in [[], [tool("mail")], [tool("find")]] * 2:
            client.post("/chat/completions", json={"messages": HELLO, "tools": tools})
        assert health(client)["unchanged"] == 6
    told = [line for line in caplog.messages if "went unchanged to small" in line]
    for line, cause in zip(told, ["no tools", "(mail)", "system prompt"], strict=True):
        assert cause in line


def test_what_a_harness_appends_to_a_recording_is_no_case(proxy, upstream, capsys):
    def talk(*arguments, **keywords):
        script = in_turn(*(call("refund", order=f"A{n}") for n in range(3)))
        with proxy(script, "--record", "logs.jsonl", *arguments, **keywords) as client:
            for n in range(3):
                asked = [{"role": "user", "content": f"Refund {n} {keywords}"}]
                client.post(
                    "/chat/completions", json={"messages": asked, "tools": [tool("refund")]}
                )

    upstream.model("large", lambda _: call("refund", order="B"))
    talk(model="large")
    talk(harness=hs.Harness())
    talk()
    capsys.readouterr()
    main(["check", "logs.jsonl"])
    told = " ".join(capsys.readouterr().out.split())
    assert "as 6 steps" in told
    assert "Dropped replies of a harness or its small model, which may be wrong: 3" in told
    assert "several models" in told
