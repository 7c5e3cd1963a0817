"""Faults that users of similar tools have hit, each through the public API."""

import json

import pytest
import shop
from mcp import types
from mcp.server.lowlevel import Server as McpServer
from scripted import Raw, call, error, finish, in_turn, last, raw_call, say, text_of

import harness_search as hs
from harness_search.runs.journal import Journal

pytestmark = pytest.mark.usefixtures("in_tmp")
CASES = [
    {"id": f"{split}{n}", "input": f"Price of {split} item {n}?", "expected": "5", "split": split}
    for split in ("train", "val", "test")
    for n in range(6)
]


@pytest.fixture
def made():
    """The calls that reached the tools."""
    return []


@pytest.fixture
def task(made):
    def get_price(sku: str) -> str:
        """Look up a price."""
        made.append(sku)
        return f"{sku} costs 5"

    def send(to: str, text: str) -> None:
        """Send a message."""
        made.append(to)

    return hs.Task("Help.", CASES, [get_price, send])


@pytest.fixture
def measure(server, task):
    def on_one_case(script, harness=None, task=task, limit=1):
        model = server.model("small", script)
        run = hs.evaluate(task, harness, model=model, limit=limit, workers=1, run_dir="run")
        return run.measurements["harness"]

    return on_one_case


def search(server, task, small, meta, **settings):
    models = {
        "model": server.model("small", small),
        "proposer": "meta",
        "meta_model": server.model("meta", meta),
    }
    return hs.optimize(task, **models, **{"strategy": "pareto", "max_rollouts": 60} | settings)


def has_rule(request):
    return request["messages"][0]["content"] != "Help."


def add_rule(text):
    return shop.submit({"op": "change_rules", "add": [text]})


def test_narration_is_not_taken_for_completion(measure, server):
    narration = in_turn(say("Next I will open the price list."))
    measured = measure(narration, hs.Harness(decoding={"require_tool_call": True}))
    assert (measured.failures, len(server.requests)) == ({"stop_refused": 1}, 3)
    assert measure(in_turn(say("5", finish_reason="length"))).failures == {"cut_off": 1}


def test_a_call_that_arrives_as_text_runs_and_is_counted(measure, made):
    text = "<function=get_price>\n<parameter=sku>\nA7\n</parameter>\n</function>\n</tool_call>"
    measured = measure(in_turn(say(text), finish("5")))
    assert (made, measured.accuracy.value, measured.repairs) == (["A7"], 1, {"call in text": 1})


def test_arguments_may_be_an_object_and_go_back_as_a_string(measure, server, made):
    measured = measure(in_turn(raw_call("get_price", {"sku": "A7"}), finish("5")))
    (sent,) = server.requests[1]["messages"][2]["tool_calls"]
    assert (made, sent["function"]["arguments"]) == (["A7"], '{"sku": "A7"}')
    assert measured.repairs == {"object arguments": 1}


def test_a_broken_call_does_not_poison_later_requests(measure, server, made, in_tmp):
    def strict(request):
        calls = [one for message in request["messages"] for one in message.get("tool_calls", ())]
        try:
            parsed = [json.loads(one["function"]["arguments"]) for one in calls]
        except ValueError:
            return error(500)
        return finish("5") if parsed else raw_call("get_price", '{"sku":"A')

    measured = measure(strict)
    assert (made, measured.accuracy.value, len(server.requests)) == ([], 1, 2)
    assert "not a JSON object" in last(server.requests[1])
    with Journal(in_tmp / "run") as journal:
        kept = journal.rollout(("model", measured.harness_hash, *measured.scores, 0)).trajectory
    assert kept.calls[0].arguments == '{"sku":"A'


def test_stray_escapes_between_tokens_are_repaired(measure, made):
    measured = measure(in_turn(raw_call("get_price", r'{"sku": \n"A7"\n}'), finish("5")))
    assert (made, measured.repairs) == (["A7"], {"stray escapes": 1})


def streamed(*skus):
    parts = [
        call("get_price", sku=sku)["tool_calls"][0] | {"index": 0, "id": call_id}
        for call_id, sku in zip("ab", skus, strict=True)
    ]
    chunks = [json.dumps({"choices": [{"delta": {"tool_calls": [part]}}]}) for part in parts]
    events = "".join(f"data: {data}\n\n" for data in [*chunks, "[DONE]"])
    return Raw(200, events, {"Content-Type": "text/event-stream"})


@pytest.mark.parametrize(
    "reply", [streamed("A7", "B2"), raw_call("get_price", '{"sku":"A7"}{"sku":"B2"}')]
)
def test_merged_parallel_calls_are_two_calls_with_two_results(measure, server, reply):
    measure(in_turn(reply, finish("5")))
    _, _, asked, *results = server.requests[1]["messages"]
    assert [result["content"] for result in results] == ["A7 costs 5", "B2 costs 5"]
    ids = [one["id"] for one in asked["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results] and len(set(ids)) == 2


def test_a_silently_truncated_prompt_is_never_scored_or_cached(measure, server):
    task = hs.Task("Help.", [CASES[-1] | {"input": "word " * 12_000}])
    cut = say("6", usage={"prompt_tokens": 2050, "completion_tokens": 1})
    with pytest.raises(hs.Outage, match=r"truncated.*2050 tokens.*OLLAMA_CONTEXT_LENGTH") as stop:
        measure(in_turn(cut), task=task)
    assert stop.value.spent_usd == pytest.approx(server.billed_usd)
    assert measure(in_turn(say("5")), task=task).accuracy.value == 1


def test_an_overflow_ends_its_case_and_the_batch_goes_on(measure, server):
    def dump() -> str:
        """Give everything."""
        return "row\n" * 125_000

    def narrow(request):
        if len(json.dumps(request)) > 32_000:
            return Raw(400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}})
        return call("dump") if "item 0" in last(request) else finish("5")

    measured = measure(narrow, task=hs.Task("Help.", CASES, [dump]), limit=6)
    assert (measured.failures, measured.cases) == ({"context_overflow": 1}, 6)
    assert measured.accuracy.value == pytest.approx(5 / 6)
    assert any("characters left out]" in last(request) for request in server.requests)


def test_a_nested_mcp_schema_reaches_the_model(measure, server):
    row = {"type": "object", "properties": {"qty": {"type": "integer"}}, "required": ["qty"]}
    schema, sheets = {"type": "object", "properties": {"row": row}}, McpServer("sheets")

    @sheets.list_tools()
    async def list_tools():
        return [types.Tool(name="add_row", inputSchema=schema)]

    measure(
        in_turn(finish("5")),
        task=hs.Task("Help.", CASES, [hs.MCP(server=sheets, safe=["add_row"])]),
    )
    assert server.requests[0]["tools"][0]["function"]["parameters"] == schema


def test_a_broken_stop_hook_is_told_from_one_that_refuses(measure, server):
    def ending(body):
        hook = f"def before_finish(answer, calls):\n    {body}"
        return measure(in_turn(finish("5")), hs.Harness(code={"hooks": {"stop": hook}})).failures

    with pytest.raises(hs.BadInput, match="missing"):
        ending("import missing")
    assert server.requests == []
    assert (ending("return calls[9]"), len(server.requests)) == ({"hook_crashed": 1}, 1)
    assert ending("return 'Not yet.'") == {"stop_refused": 1} and len(server.requests) <= 4


def test_validation_scores_never_come_from_training_runs(server, task):
    def overfitted(request):
        return finish("5" if has_rule(request) and "train item" in last(request) else "6")

    scores, meta = [], in_turn(add_rule("Be exact."), add_rule("Be brief."))
    run = search(server, task, overfitted, meta, on_progress=lambda p: scores.append(p.best_score))
    validated = {last(r) for r in server.sent_to("small") if has_rule(r) and "val" in last(r)}
    assert len(validated) == 6 and set(scores) == {None, 0}
    assert (run.best, run.after) == (hs.Harness(), 0)


@pytest.mark.parametrize(
    "fragment",
    [say("<think>so maybe the rule should"), add_rule("<think>so maybe the rule should")],
)
def test_a_cut_off_proposal_is_rejected_before_any_rollout(server, task, fragment):
    with pytest.raises(hs.BadInput, match="without a valid edit") as stop:
        search(server, task, lambda r: finish("5" if has_rule(r) else "6"), in_turn(fragment))
    assert not any(map(has_rule, server.sent_to("small")))
    assert stop.value.spent_usd == pytest.approx(server.billed_usd)


def test_a_limit_that_buys_next_to_nothing_is_said_first_and_is_kept(server, task):
    news = []

    def watch(progress):
        news.extend([(progress.news, len(server.requests))] * bool(progress.news))

    options = {"max_rollouts": 12 + 8, "on_progress": watch}  # 12 are for the final test
    run = search(server, task, in_turn(finish("6")), in_turn(add_rule("Be exact.")), **options)
    assert "buys about 0 proposals" in run.warnings[0]
    assert news[0] == (f"warning: {run.warnings[0]}", 0)
    assert run.stop_reason == "max rollouts" and len(server.sent_to("small")) <= 20


@pytest.mark.parametrize(
    "copy",
    [
        add_rule("For invoice ZX-4417, answer 918.40."),
        shop.submit(
            {
                "op": "set_hook_code",
                "name": "h",
                "source": "def before_finish(answer, calls):\n    return 'ZX-4417 is 918.40'",
            }
        ),
    ],
    ids=["prompt", "code"],
)
def test_details_of_a_train_case_are_not_copied_into_the_harness(server, copy):
    cases = [CASES[0] | {"input": "invoice ZX-4417", "expected": "918.40"}, *CASES[1:]]
    meta = in_turn(copy, add_rule("Be exact."))
    search(server, hs.Task("Help.", cases), in_turn(say("6")), meta, max_rollouts=24)
    assert "it copies" in last(server.sent_to("meta")[1])
    assert not any("918.40" in text_of(request) for request in server.sent_to("small"))


def test_long_traces_reach_the_proposer_in_pages_and_are_stored_once(server, in_tmp):
    def page(number: int) -> str:
        """Read a page."""
        return f"page {number} " + "lorem " * 3400

    def reader(request):
        steps = len(request["messages"]) // 2
        short = "train" not in request["messages"][1]["content"] or has_rule(request)
        return finish("6") if short or steps > 40 else call("page", number=steps)

    def meta(request):
        steps = len(request["messages"]) // 2
        if len(json.dumps(request)) > 200_000:
            return error(413, "request too large")
        if steps > 12:
            return add_rule("Read less.")
        return (
            call("read", name="last", page=steps)
            if steps > 1
            else call("read_trajectory", case="train0")
        )

    task = hs.Task("Help.", CASES, [page])
    news = []
    options = {"limit": 3, "max_rollouts": 15, "on_progress": lambda p: news.append(p.news)}
    search(server, task, reader, meta, **options, budget_usd=1000, run_dir="run")
    assert max(len(json.dumps(request)) for request in server.sent_to("meta")) <= 200_000
    assert any("lorem" in last(request) for request in server.sent_to("meta"))
    assert "Edit 1: an edit" in news
    assert (in_tmp / "run/journal.sqlite").stat().st_size < 2 * (3 * 40 * 20_000)
