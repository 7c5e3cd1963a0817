from pathlib import Path
from unittest.mock import patch

import pytest
import shop
from reports.test_no_model import knows_topics, labelled
from scripted import say, tool_names

import harness_search as hs
from harness_search.harness.trajectory import Trajectory
from harness_search.models.exchange import Request
from harness_search.models.usage import Usage
from harness_search.runs.conversations import MAX_TEXT_CHARS, line_of, read_line
from harness_search.runs.journal import Journal
from harness_search.runs.sent_requests import read_requests, store_requests

pytestmark = pytest.mark.usefixtures("in_tmp")


def stored(task, harness, model):
    """Of each rollout, the requests' messages and the names of their tools."""
    hs.evaluate(task, harness, model=model, limit=3, run_dir="run")
    with Journal.reading(Path("run")) as journal:
        return [
            [
                (
                    [read_line(journal, key) for key in one.messages],
                    [read_line(journal, key)[0] for key in one.tools or ()],
                )
                for one in read_requests(journal, key)
            ]
            for key in journal.all_graded()
        ]


def test_each_cases_own_examples_are_stored_as_the_server_got_them(server):
    model = server.model("small", knows_topics)
    fitted = hs.optimize(labelled(), model=model, proposer=lambda _: None).no_model.harness_dir
    harness = hs.Harness(bank=hs.Harness.load(fitted).bank, similar={"count": 2})
    server.requests.clear()
    found = sorted(messages for [(messages, _)] in stored(labelled(), harness, model))
    assert found == sorted([*map(line_of, request["messages"])] for request in server.requests)
    assert [len(messages) for messages in found] == [6] * 3


def test_a_later_request_is_stored_only_if_it_has_more_than_the_models_own_steps(server):
    model, rules = server.model("small", shop.small_model), ["Use find_order."]
    assert [*map(len, stored(shop.task, hs.Harness(rules=rules), model))] == [1] * 3
    assert len(server.requests) == 6

    Path("run").rename("first")
    stages = [{"tools": ["find_order"], "until": ["find_order"]}, {"tools": ["get_weather"]}]
    (first, second), *_ = stored(
        shop.task, hs.Harness(rules=rules, tools={"stages": stages}), model
    )
    assert "get_weather" not in first[1]
    assert second == ([], tool_names(server.requests[-1])) and "get_weather" in second[1]


def test_a_long_prompt_keeps_its_rules_and_no_key_or_judges_request_is_stored(server, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-8f7a6b5c4d3e2f")
    judge = server.model("judge", lambda _: say("yes"))
    task = labelled(grade=lambda case, outcome: outcome.ask(judge, outcome.answer) == "yes")
    harness = hs.Harness(prompt="Be brief. " * 2000, rules=[f"Sign with {key}"])
    [(((_, prompt), _), _)], *_ = stored(task, harness, server.model("small", knows_topics))
    assert prompt.endswith("- Sign with [key]") and len(prompt) <= MAX_TEXT_CHARS
    assert server.sent_to("judge")


def test_a_message_is_written_once_though_the_examples_before_it_change():
    said = [{"role": "user", "content": f"Message {n}"} for n in range(20)]
    sent = [
        ("model", Request([{"role": "user", "content": f"Example {n}"}, *said[: n + 1]]))
        for n in range(20)
    ]
    with Journal(None) as journal, patch.object(journal, "set_note") as write:
        store_requests(
            journal, ("model", "h", "c", 0), sent, Trajectory((), "", "answered", Usage())
        )
    assert write.call_count == 20 + 20 + 1
