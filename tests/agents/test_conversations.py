"""Tasks with a user, and cases that begin with a history."""

import re
from pathlib import Path

import pytest
from scripted import call, error, finish, in_turn, last, say, text_of

import harness_search as hs
from harness_search.api.task_check import check_task

STOP = "###STOP###"
CASE = {"id": "c", "input": "Cancel my order.", "scenario": "Your secret order is A7."}
pytestmark = pytest.mark.usefixtures("in_tmp")


@hs.tool(side_effects=True)
def cancel(order_id: str) -> str:
    """Cancel an order."""


def clerk(request):
    said = last(request)
    if request["messages"][-1]["role"] == "tool":
        return finish("It is cancelled.")
    if said.startswith("Yes"):
        return call("cancel", order_id=re.search(r"A\d", text_of(request))[0])
    return say("Shall I cancel it?" if re.search(r"A\d", said) else "Which order?")


def customer(request):
    order = re.search(r"A\d", request["messages"][0]["content"])[0]
    return say({"Which order?": order, "Shall I cancel it?": "Yes."}.get(last(request), STOP))


def saying(*lines):
    def user(case, messages):
        return [*lines, None][sum(one["role"] == "assistant" for one in messages) - 1]

    return user


def measure(server, user, script=clerk, grade=None, case=CASE, task=None, **options):
    """The evaluation, and what the grader was given."""
    seen = []

    def keeping(case, outcome):
        seen.append(outcome)
        return grade(case, outcome) if grade else len(outcome.calls) == 1

    made = hs.Task("Help.", [case], [cancel], keeping, user=user, **task or {})
    return hs.evaluate(made, model=server.model("small", script), split="all", **options), seen


@pytest.mark.parametrize("agent", ["built-in", "openhands"])
def test_the_grader_gets_every_turn_and_the_user_only_what_was_said(server, agent):
    heard = []

    async def user(case, messages):
        heard.append([one["content"] for one in messages])
        return saying("A7", "Yes.")(case, messages)

    result, [outcome] = measure(server, user, task={"agent": agent})
    talk = ["Cancel my order.", "Which order?", "A7", "Shall I cancel it?", "Yes."]
    assert result.accuracy == 1 and outcome.answer == "It is cancelled."
    assert [one["content"] for one in outcome.messages] == [*talk, None, "Done.", outcome.answer]
    assert heard[-1] == [*talk, outcome.answer]
    assert [one["content"] for one in server.requests[2]["messages"]] == ["Help.", *talk]


def test_a_simulated_user_is_billed_apart_cached_and_hidden(server):
    user = hs.SimulatedUser(server.model("customer", customer))
    result, _ = measure(server, user, run_dir="run")
    assert result.accuracy == 1 and result.spent_usd == pytest.approx(server.billed_usd)
    assert result.spent_by_role["user"] > 0
    assert result.measurements["harness"].usd_per_case == pytest.approx(
        result.spent_by_role["model"]
    )
    assert not any("secret" in text_of(request) for request in server.sent_to("small"))
    sent = len(server.requests)
    again, seen = measure(server, user, run_dir="run")
    assert again.accuracy == 1 and len(server.requests) == sent
    assert seen and all(len(outcome.messages) == 8 for outcome in seen)


def test_a_simulated_user_who_agrees_and_leaves_at_once_is_asked_again(server):
    replies = in_turn(say("A7"), say(f"Yes. {STOP}"), say("Yes."), say(f"Thanks! {STOP}"))
    result, [outcome] = measure(server, hs.SimulatedUser(server.model("customer", replies)))
    assert result.accuracy == 1 and outcome.answer == "It is cancelled."


def test_a_conversation_is_graded_at_its_limit_of_turns(server):
    result, [outcome] = measure(server, lambda case, messages: "Eh?", task={"max_turns": 3})
    assert result.accuracy == 0 and len(server.requests) == 3 and len(outcome.messages) == 6


def test_a_turn_without_an_answer_ends_the_conversation(server):
    result, _ = measure(server, saying("A7", "Yes."), in_turn(say("Which order?"), say("")))
    assert result.measurements["harness"].failures == {"no_reply": 1}


@pytest.mark.parametrize(
    "user",
    [
        lambda case, messages: 1 / 0,
        saying(""),
        saying(7),
        say(""),
        say("A", finish_reason="length"),
    ],
)
def test_a_failing_user_gives_no_score(server, user):
    if isinstance(user, dict):
        user = hs.SimulatedUser(server.model("customer", in_turn(user)))
    with pytest.raises(hs.HarnessSearchError, match="user failed on case c"):
        measure(server, user)


def test_an_outage_of_the_simulated_user_stops_the_run(server):
    with pytest.raises(hs.Outage):
        measure(server, hs.SimulatedUser(server.model("customer", in_turn(error(401)))))


def test_a_case_without_a_scenario_is_refused_before_any_call(server):
    with pytest.raises(hs.BadInput, match="no `persona`"):
        measure(server, hs.SimulatedUser(server.model("customer", customer), column="persona"))
    assert not server.requests


def test_solve_answers_a_real_user_once(server):
    task = hs.Task("Help.", [CASE], [cancel], user=saying("A7"))
    assert hs.solve(task, None, "Cancel it.", model=server.model("small", clerk)) == "Which order?"


@pytest.mark.parametrize(
    "given", [{"user": "frontier"}, {"user": saying(), "agent": ["agent"]}, {"max_turns": 0}]
)
def test_a_user_that_cannot_take_part_is_refused(given):
    with pytest.raises(hs.BadInput, match=r"user|max_turns"):
        hs.Task("Help.", [CASE], **given)


ASKED = "Shall I cancel A7?"


@pytest.mark.parametrize(
    ("question", "replies", "passes"),
    [
        (ASKED, ["Yes, please."], True),
        (ASKED, ["No."], False),
        (ASKED, ["Yes, but wait until Monday."], False),
        ("Which order?", ["Yes."], False),
        (ASKED, ["Yes.", "Actually, keep it."], False),
        (ASKED, [], False),
    ],
)
def test_a_write_needs_a_yes_to_a_question_just_before_it(server, question, replies, passes):
    script = in_turn(*[say(question)] * len(replies), call("cancel", order_id="A7"), say("Done."))
    result, _ = measure(server, saying(*replies), script, hs.graders.confirmed("cancel"))
    assert result.measurements["harness"].failures == (
        {} if passes else {"check: confirms cancel": 1}
    )


def test_the_confirm_hook_makes_a_hasty_model_pass_the_check(server):
    def hasty(request):
        if request["messages"][-1]["role"] == "user":
            return call("cancel", order_id="A7")
        return say("Done." if last(request) == "Done." else ASKED)

    harness = hs.Harness(hooks={"ask": {"kind": "confirm", "tools": ["cancel"]}})
    grade = hs.graders.confirmed(["cancel"])
    assert measure(server, saying("Yes."), hasty, grade)[0].accuracy == 0
    result, [outcome] = measure(server, saying("Yes."), hasty, grade, harness=harness)
    assert result.accuracy == 1 and len(outcome.calls) == 1


@pytest.mark.parametrize("tools", [[], ["cancle"], [cancel]])
def test_a_check_of_no_known_tool_is_refused(server, tools):
    with pytest.raises(hs.BadInput, match="confirmed"):
        measure(server, None, grade=hs.graders.confirmed(tools))


def shop(**given):
    calls = [{"name": "cancel", "arguments": {"order_id": "A7"}}]
    cases = [CASE | {"id": f"c{n}", "input": f"Cancel item {n}.", "calls": calls} for n in range(9)]
    checks = {"calls": hs.graders.tool_calls(), "asks": hs.graders.confirmed("cancel")}
    return hs.Task("Help.", cases, [cancel], hs.graders.combine(checks, require_all=True), **given)


def cancel_at_once(request, call):
    return call("cancel", order_id="A7")


@pytest.mark.parametrize("reference", [None, cancel_at_once])
def test_a_script_is_not_blamed_for_a_user_that_it_cannot_ask(reference):
    found = check_task(shop(user=saying("A7", "Yes."), reference=reference))
    assert found.ok and found.idle_score == 0
    assert (found.reference_score if reference else found.expected_score) == 1


def test_a_reference_fails_where_there_is_nobody_to_agree():
    assert "before the user agreed" in check_task(shop(reference=cancel_at_once)).problems[0]


def test_a_search_finds_the_confirm_hook_for_a_task_with_a_reference(server):
    def hasty(request):
        if request["messages"][-1]["role"] == "user":
            return call("cancel", order_id="A7")
        return say("Done." if last(request) == "Done." else ASKED)

    def propose(brief):
        return hs.Harness(hooks={"ask": {"kind": "confirm", "tools": ["cancel"]}})

    def user(case, messages):
        return "Yes." if messages[-1]["content"] == ASKED else None

    task, model = shop(user=user, reference=cancel_at_once), server.model("small", hasty)
    assert "ask" in hs.optimize(task, model=model, proposer=propose, run_dir="run").best.hooks


def test_check_finds_a_case_without_a_scenario():
    found = check_task(shop(user=hs.SimulatedUser("frontier", column="persona")))
    assert "no `persona`" in found.problems[0]


def test_a_simulated_user_gets_alternating_roles_and_may_misspell_its_stop(server):
    said = [("user", "Hello."), ("user", "Cancel my order.")]
    messages = [{"role": role, "content": text} for role, text in said]
    case = hs.Case("c", "Cancel my order.", data={"scenario": "A7"}, messages=messages)
    user = hs.SimulatedUser(server.model("customer", in_turn(say("### Stop ###"))))
    measure(server, user, case=case)
    [request] = server.sent_to("customer")
    assert [one["role"] for one in request["messages"]] == ["system", "user", "assistant", "user"]


def test_a_judge_reads_the_conversation(server):
    judge = hs.graders.judge("judge", "It asked first.")
    server.model("judge", in_turn(say("VERDICT: PASS")))
    Path("models.toml").write_text(f'[judge]\nname="judge"\nbase_url="{server.url}"\nprice=[1,2]')
    assert measure(server, saying("A7", "Yes."), grade=judge)[0].accuracy == 1
    assert "Shall I cancel it?" in text_of(server.sent_to("judge")[0])


@pytest.mark.parametrize("agent", ["built-in", "openhands"])
@pytest.mark.parametrize("prompt", [None, "Be brief."])
def test_a_case_begins_with_its_history_and_keeps_its_system_message(server, agent, prompt):
    earlier = {"id": "1", **call("cancel", order_id="A1")["tool_calls"][0]}
    history = [
        {"role": "user", "content": "Cancel A1, and then another."},
        {"role": "assistant", "tool_calls": [earlier]},
        {"role": "tool", "tool_call_id": "1", "content": "Cancelled."},
        {"role": "assistant", "content": ASKED},
        {"role": "user", "content": "Yes."},
    ]
    case = hs.Case("c", "Yes.", messages=[{"role": "system", "content": "It is May."}, *history])
    script = in_turn(call("cancel", order_id="A7"), say("Done."))
    options = {"task": {"agent": agent}, "harness": hs.Harness(prompt=prompt)}
    grade = hs.graders.confirmed("cancel")
    result, [outcome] = measure(server, None, script, grade, case, **options)
    system = {"role": "system", "content": f"{prompt or 'Help.'}\n\nIt is May."}
    assert server.requests[0]["messages"] == [system, *history]
    assert result.accuracy == 1 and [one.arguments for one in outcome.calls] == [{"order_id": "A7"}]


def test_the_manuals_program_runs(server):
    manual = Path(__file__).parents[2] / "docs/conversations.md"
    Path("task.py").write_text(re.search(r"```python\n(.*?)```", manual.read_text(), re.S)[1])
    server.model("customer", customer)
    entry = f'[frontier]\nname="customer"\nbase_url="{server.url}"\nprice=[1,2]'
    Path("models.toml").write_text(entry)
    result = hs.evaluate("task.py", model=server.model("small", clerk), split="all")
    assert result.accuracy == 1 and result.measurements["harness"].cases == 5
