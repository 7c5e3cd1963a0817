"""Generated code asks the model."""

import json
import textwrap
from pathlib import Path

import pytest
import shop
from deploy.serving import serving
from scripted import call, error, finish, in_turn, last, say

import harness_search as hs
from harness_search.harness.step import questions
from harness_search.runs.journal import Journal

pytestmark = pytest.mark.usefixtures("in_tmp")

TASK = hs.Task("Help.", [{"input": "My parcel is lost.", "expected": "lost"}], [shop.find_order])
CHOOSE = "return ask_model(REQUEST, choices=['lost', 'late'])"
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def harness(body):
    source = f'def work():\n    """Work."""\n{textwrap.indent(textwrap.dedent(body), "    ")}'
    hooks = {"end": {"kind": "stop_after", "tools": ["work"]}}
    return hs.Harness(code={"tools": {"work": source}}, hooks=hooks)


def catching(asking):
    return (
        f"try:\n    return [{asking}]\nexcept Exception as error:\n    return f'caught {{error}}'"
    )


def model(server, *answers, name="small", **settings):
    """It calls the generated tool, gives these answers to its questions, and repeats a result."""
    answer = in_turn(*(say(one) if isinstance(one, str) else one for one in answers))

    def script(request):
        if "tools" not in request:
            return answer(request)
        return finish(last(request)) if request["messages"][-1]["role"] == "tool" else call("work")

    return server.model(name, script, **settings)


def solve(server, body, *answers, **options):
    small = model(server, *answers)
    return hs.solve(TASK, harness(body), "My parcel is lost.", model=small, **options)


def asked(server, name="small"):
    return [request for request in server.sent_to(name) if "tools" not in request]


@pytest.mark.parametrize(
    ("asking", "reply", "value"),
    [
        ("ask_model('Why?')", " Rain. ", "Rain."),
        ("ask_model('Which?', {'lost': 1, 'late': 2})", '{"answer": "late"}', "late"),
        ("ask_model('Which?', ['lost', 'late'])", "Late.", "late"),
        ("ask_model('Which?', ['1', '2'])", "2", "2"),
        ("ask_model('Is it?', [True, False])", '{"answer": false}', False),
        (f"ask_model('Count.', schema={COUNT})", '```json\n{"n": 3}\n```', {"n": 3}),
        ("ask_model('Who?', schema={'type': ['string', 'null']})", '{"answer": null}', None),
    ],
)
def test_an_answer_comes_back_in_the_form_that_was_asked_for(server, asking, reply, value):
    assert json.loads(solve(server, catching(asking), reply)) == [value]


def test_a_question_is_constrained_billed_shown_and_cached(server):
    options = {"model": model(server, "lost"), "split": "all", "run_dir": "run"}
    done = hs.evaluate(TASK, harness(CHOOSE), **options)
    (request,) = asked(server)
    assert [message["role"] for message in request["messages"]] == ["user"]
    form = request["response_format"]["json_schema"]["schema"]
    assert form["properties"]["answer"]["enum"] == ["lost", "late"]
    assert done.accuracy == 1 and done.spent_usd == pytest.approx(server.billed_usd)
    with Journal.reading(Path("run")) as journal:
        trajectory = journal.rollout(*journal.all_graded()).trajectory
    assert trajectory.usage.calls == 2
    assert "My parcel" in trajectory.events[0].text and "replied: lost" in trajectory.events[0].text
    assert hs.evaluate(TASK, harness(CHOOSE), **options).accuracy == 1
    assert len(server.requests) == 2


def test_a_wrong_answer_is_asked_for_again_and_then_raises(server):
    asking = catching("ask_model('Which?', ['lost', 'late'])")
    assert solve(server, asking, "gone", "lost") == '["lost"]'
    assert "no usable answer: 'gone' is not one of" in solve(server, asking, "gone")
    number = catching("ask_model('How much?', schema={'type': 'number'})")
    assert solve(server, number, "NaN", "2.5") == "[2.5]"


@pytest.mark.parametrize(
    "arguments",
    ["''", "'Q', []", "'Q', 'ab'", "'Q', ['a'], {}", "'Q', schema={'type': 3}", "'Q', votes=0"],
)
def test_a_faulty_question_raises_and_costs_nothing(server, arguments):
    assert "called wrongly" in solve(server, catching(f"ask_model({arguments})"), "a")
    assert not asked(server)


def test_a_vote_takes_the_commonest_of_different_draws(server):
    voting = harness("return ask_model('Which?', ['lost', 'late'], votes=3)")
    small = model(server, "late", "lost", "lost")
    assert hs.evaluate(TASK, voting, model=small, split="all").accuracy == 1
    assert [request["temperature"] for request in asked(server)] == [0, 1, 1]


def test_the_limit_of_a_turn_cannot_be_caught(server, monkeypatch):
    monkeypatch.setattr(questions, "MAX_REPLIES", 3)
    answer = solve(server, catching("ask_model(f'Q{n}') for n in range(9)"), "a")
    assert answer.startswith("Error: the code asked the model over 3") and len(asked(server)) == 3


def test_an_outage_or_a_budget_stop_cannot_be_caught(server):
    with pytest.raises(hs.Outage):
        solve(server, catching("ask_model('Q')"), error(401, "bad key"))
    costly = say("a", usage={"prompt_tokens": 10, "completion_tokens": 250_000})
    with pytest.raises(hs.BudgetExhausted):
        solve(server, catching("ask_model('Q'), ask_model('R')"), costly, budget_usd=0.5)


def test_the_fallback_answers_a_question_that_the_small_model_cannot(server):
    large = model(server, "lost", name="large")
    assert solve(server, CHOOSE, "gone", fallback=large, threshold=0) == "lost"
    assert len(asked(server)) == len(asked(server, "large")) == 1


def test_a_hook_may_ask_and_pays_once_for_a_question_in_a_turn(server):
    hook = "def before_finish(answer, calls):\n    return ask_model('Polite?') * (answer == 'no')"
    replies = in_turn(finish("no"), say("Be polite."), finish("Sorry."))
    checked = hs.Harness(code={"hooks": {"polite": hook}})
    assert hs.solve(TASK, checked, "Hi", model=server.model("small", replies)) == "Sorry."
    assert len(asked(server)) == 1 and last(server.requests[-1]) == "Be polite."


def test_it_works_through_the_proxy_even_if_the_turn_is_lost(server):
    model(server, "A100")
    harness("return call_tool('find', id=ask_model('Which order?'))").save("h")
    assert Path("h/harness.yaml").read_text().startswith("version: 2")
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": "Where is it?"}]
    flags = "--model", "small", "--base-url", server.url, "--harness", "h"

    def step():
        with serving(*flags, verb="proxy") as client:  # a new one, which has no waiting turn
            body = {"model": "small", "messages": messages, "tools": tools}
            return client.post("/chat/completions", json=body).json()["choices"][0]["message"]

    messages.append(step())
    (made,) = messages[-1]["tool_calls"]
    assert json.loads(made["function"]["arguments"]) == {"id": "A100"}
    messages.append({"role": "tool", "tool_call_id": made["id"], "content": "shipped"})
    assert step()["content"] == "shipped"


def test_code_with_its_own_ask_model_keeps_it_and_its_format(server):
    own = harness("return ask_model()\n").model_dump()
    own["code"]["tools"]["work"] += "\ndef ask_model():\n    return 'mine'"
    hs.Harness(**own).save("h")
    assert Path("h/harness.yaml").read_text().startswith("version: 1")
    assert hs.solve(TASK, "h", "Hi", model=model(server, "a")) == "mine"
