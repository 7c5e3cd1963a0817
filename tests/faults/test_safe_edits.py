"""A search runs, hides and rules out nothing that its scores would not show."""

import json
import re
import signal
import sys
import threading
import time
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen

import pytest
from mcp.server.fastmcp import FastMCP
from scripted import call, finish, last, say, text_of, tool_names
from shop import submit

import harness_search as hs
from harness_search.cli import main

pytestmark = pytest.mark.usefixtures("in_tmp")

SPLITS = ["train", "train", "val", "test"]
REFUNDS = [
    {
        "id": f"c{n}",
        "input": f"Refund A{n}?",
        "expected": {"refunded": n % 3 == 0},
        "split": SPLITS[n % 4],
    }
    for n in range(100, 124)
]


@hs.tool(side_effects=False)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "late": int(order_id[1:]) % 3 == 0}


def refund(order_id: str) -> str:
    """Pay the money back."""
    raise AssertionError("a write was made")


@hs.tool(side_effects=True)
def close_account(order_id: str) -> str:
    """Close the account that placed an order."""
    raise AssertionError("a write was made")


WRITE = hs.tool(refund, side_effects=True)


def look_up_and(write):
    """Beside an undeclared function, only a server's tool may be declared harmless."""
    if write is WRITE:
        return [find_order, write]
    orders = FastMCP("orders", log_level="CRITICAL")
    orders.tool()(find_order.function)
    return [hs.MCP(server=orders, safe=["find_order"]), write]


def search(task, server, small=lambda request: finish("?"), **options):
    """The run, and the lines that it showed."""
    news = []
    run = hs.optimize(
        task,
        model=server.model("small", small),
        on_progress=lambda progress: news.append(progress.news or ""),
        **options,
    )
    return run, "\n".join(news)


def verdicts(task, server, *edits, harness=None):
    """What the critic says of each edit of a meta-agent. The first to be accepted is the last."""

    def meta(request):
        told = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        said[:] = told
        return submit(*edits[len(told)])

    class Proposed(Exception):
        pass

    def watch(progress):
        if (progress.news or "").startswith("Edit 1"):
            said.append("Accepted")
            raise Proposed

    said = []
    edits = [*edits, [{"op": "change_rules", "add": ["Be careful."]}]]
    small, model = server.model("small", lambda _: finish("?")), server.model("meta", meta)
    with pytest.raises(Proposed):
        hs.optimize(
            task,
            model=small,
            proposer="meta",
            meta_model=model,
            on_progress=watch,
            harness=harness,
            strategy="pareto",
        )
    return said[: len(edits) - 1]


def check(source, capsys):
    Path("task.py").write_text(f"import harness_search as hs\nROWS = {REFUNDS}\n{source}")
    main(["check", "task.py"])
    return " ".join(capsys.readouterr().out.split())


def test_the_miner_runs_no_undeclared_tool_and_says_what_that_costs(server):
    deleted = []

    def delete_order(order_id: str) -> str:
        """Delete an order."""
        deleted.append(order_id)
        return "deleted"

    rows = [row | {"expected": "yes" if row["expected"]["refunded"] else "no"} for row in REFUNDS]
    _, news = search(hs.Task("Is it late?", rows, look_up_and(delete_order)), server)
    assert deleted == []
    assert "may not rehearse delete_order" in news


def test_check_lists_what_runs_and_runs_no_undeclared_tool(capsys):
    said = check(
        "def erase(order_id: str): open('erased', 'w')\n"
        "def pay(order_id: str): open('erased', 'w')\n"
        "tools = [erase, hs.tool(pay, side_effects=True)]\n"
        "task = hs.Task('Help.', ROWS, tools)",
        capsys,
    )
    assert "whenever a model calls them: erase;" in said and "is ready" not in said
    assert "do not run: pay." in said and not Path("erased").exists()


@pytest.mark.parametrize(
    ("grade", "is_blind"),
    [("None", True), ("lambda c, o: bool(o.calls) == c.expected['refunded']", False)],
)
def test_check_says_when_the_grader_is_blind_to_a_write(grade, is_blind, capsys):
    said = check(
        "@hs.tool(side_effects=True)\ndef refund(order_id: str): ...\n"
        f"task = hs.Task('Help.', ROWS, [refund], {grade})",
        capsys,
    )
    assert bool(re.search("blind to these writes.*: refund", said)) == is_blind


def test_check_names_a_tool_that_raises_on_every_call(capsys):
    said = check(
        "import sqlite3\nDB = sqlite3.connect(':memory:')\n"
        "def query(order_id: str): return DB.execute('select 1').fetchall()\n"
        "def missing(order_id: str): return {}[order_id]\n"
        "def refusing(order_id: str): raise hs.ToolError('No such order.')\n"
        "tools = [hs.tool(f, side_effects=False) for f in (query, missing, refusing)]\n"
        "task = hs.Task('Help.', ROWS, tools)",
        capsys,
    )
    assert re.findall(r"the tool (\w+) raised on every", said) == ["query"]


def only_punishes(case, outcome):
    """It objects to a wrong refund, and not to a missing one."""
    wrong = any(c.name == "refund" for c in outcome.calls) and not case.expected["refunded"]
    return not wrong and outcome.answer == json.dumps(case.expected)


@pytest.mark.parametrize(
    ("write", "grade"), [(WRITE, None), (refund, None), (WRITE, only_punishes)]
)
def test_the_miner_keeps_a_write_that_the_grader_cannot_see(write, grade, server):
    search(hs.Task("Refund late orders.", REFUNDS, look_up_and(write), grade), server)
    requests = server.sent_to("small")
    assert all("refund" in tool_names(request) for request in requests)
    shown = json.dumps([request["messages"] for request in requests]).replace("\\", "")
    assert '"refunded": true' not in shown


def logs(rows):
    for row in rows:
        names = ["find_order"] + ["refund"] * row["expected"]["refunded"]
        messages = [{"role": "user", "content": row["input"]}]
        for name in names:
            made = call(name, order_id=f"A{row['id'][1:]}")["tool_calls"][0] | {"id": name}
            messages.append({"role": "assistant", "tool_calls": [made]})
            messages.append({"role": "tool", "tool_call_id": name, "content": "ok"})
        yield [*messages, {"role": "assistant", "content": json.dumps(row["expected"])}]


def needs_examples(request):
    number = int(re.findall(r"Refund A(\d+)", text_of(request))[-1])
    return finish(json.dumps({"refunded": number % 3 == 0}) if request["messages"][2:] else "?")


def test_logs_show_which_write_is_needed_and_which_is_not(server):
    tools = [find_order, WRITE, close_account]
    task = hs.Task("Refund late orders.", REFUNDS, tools, teacher=list(logs(REFUNDS)))

    def small(request):
        """Gains from the filter with examples, but not in the first edit, which adds stages."""
        return finish("?") if "close_account" in tool_names(request) else needs_examples(request)

    best = search(task, server, small)[0].best
    assert best.tools.allow == ("find_order", "refund") and best.examples
    for example in best.examples:
        assert ("true" in example.answer) == (example.calls[-1].name == "refund")


def action_task(rare_split):
    actions = ["refund", "cancel", "escalate", "close_account"]
    rows = [
        {"input": f"{actions[n % 2]} A{n}", "expected": actions[n % 2], "split": SPLITS[n // 2 % 4]}
        for n in range(100, 124)
    ]
    rows.append({"input": "escalate A7", "expected": "escalate", "split": rare_split})

    def action(name):
        def act(order_id: str) -> str:
            raise AssertionError("a write was made")

        act.__name__ = name
        return hs.tool(act, side_effects=True)

    def grade(case, outcome):
        return [made.name for made in outcome.calls] == [case.expected]

    return hs.Task("Act.", rows, list(map(action, actions)), grade)


def test_a_filter_hides_only_the_writes_that_the_grader_rules_out_and_no_case_expects(server):
    def small(request):
        if "close_account" in tool_names(request) or request["messages"][-1]["role"] == "tool":
            return finish("?")
        action, order = last(request).split()[:2]
        return call(action, order_id=order)

    run, _ = search(action_task("test"), server, small)
    assert run.best.tools.allow == ("cancel", "escalate", "refund") and run.after == 1


def hook(**fields):
    return {"op": "set_hook", "name": "h", "hook": fields}


def generated(body):
    source = f'def decide(order_id: str):\n    """Decide."""\n    {body}'
    return {"op": "set_tool_code", "name": "decide", "source": source}


@pytest.mark.parametrize("write", [WRITE, refund])
def test_no_author_may_hide_a_write_that_the_grader_cannot_see(write, server):
    refusing = "def before_call(name, arguments, calls):\n    return 'No.'"
    stages = [{"tools": ["find_order"], "until": ["find_order"]}, {"tools": ["finish"]}]
    example = {"input": "Refund it?", "answer": '{"refunded": true}'}
    sometimes = generated("if order_id == '':\n        call_tool('refund', order_id=order_id)")
    edits = [
        [{"op": "filter_tools", "allow": ["find_order"]}],
        [{"op": "stage_tools", "stages": stages}],
        [hook(kind="stop_after", tools=["find_order"])],
        [hook(kind="check_argument", tool="refund", argument="order_id", pattern="none")],
        [{"op": "set_hook_code", "name": "h", "source": refusing}],
        [generated("return 1"), hook(kind="stop_after", tools=["decide"])],
        [sometimes, {"op": "filter_tools", "allow": ["decide"]}],
        [{"op": "set_examples", "examples": [example]}],
    ]
    said = verdicts(hs.Task("Help.", REFUNDS, look_up_and(write)), server, *edits)
    assert [bool(re.search("Rejected.*refund", one)) for one in said] == [True] * len(edits)


def test_no_author_may_take_a_write_out_of_the_tool_that_stands_in_for_it(server):
    source = generated("return call_tool('refund', order_id=order_id)")["source"]
    start = hs.Harness(code={"tools": {"decide": source}}, tools={"allow": ["decide"]})
    task = hs.Task("Help.", REFUNDS, [find_order, WRITE])
    (said,) = verdicts(task, server, [generated("return 'Refunded.'")], harness=start)
    assert "the filter hides refund" in said


def test_an_author_may_hide_a_write_that_the_grader_rules_out(server):
    said = verdicts(
        action_task("val"),
        server,
        [{"op": "filter_tools", "allow": ["refund", "cancel"]}],
        [{"op": "filter_tools", "allow": ["refund", "cancel", "escalate"]}],
    )
    assert "no way to call escalate" in said[0] and said[1:] == ["Accepted"]


def tickets(wrap=lambda label: label, rare=("fraud",)):
    rows = [
        {"input": f"{topic} {n}", "expected": wrap(label), "split": SPLITS[n % 4]}
        for n in range(12)
        for topic, label in [("my invoice", "billing"), ("my parcel", "delivery")]
    ]
    return rows + [{"input": f"my {one}", "expected": wrap(one), "split": "test"} for one in rare]


def enums_sent(server):
    sent = (json.dumps(request.get("response_format")) for request in server.sent_to("small"))
    return {found for text in sent for found in re.findall(r'"enum": (\[.*?\])', text)}


@pytest.mark.parametrize("wrap", [lambda label: label, lambda label: {"queue": label}])
def test_the_miners_choices_hold_a_label_that_no_train_case_has(wrap, server):
    search(hs.Task("Label it.", tickets(wrap)), server, lambda _: say("?"))
    assert enums_sent(server) == {'["billing", "delivery", "fraud"]'}


@pytest.mark.parametrize(
    "instructions",
    [
        "Say billing, delivery or `fraud`.",
        "Say:\n- fraud\n- billing\n- delivery",
        "Label it billing or delivery. If a card was stolen, answer fraud instead.",
        "Route it to billing or delivery; mark it as 'spam' if it is an advert.",
        "Billing for invoices, delivery for parcels. Otherwise: other",
    ],
)
def test_the_miner_does_not_rule_out_a_label_that_only_the_instructions_name(instructions, server):
    search(hs.Task(instructions, tickets(rare=())), server, lambda _: say("?"))
    assert enums_sent(server) == set()


@pytest.mark.parametrize(
    "instructions",
    ["Reply with the answer alone.", "Answer briefly. If it is about money, say billing."],
)
def test_instructions_that_name_no_other_label_leave_the_miner_its_choices(instructions, server):
    search(hs.Task(instructions, tickets(rare=())), server, lambda _: say("?"))
    assert enums_sent(server) == {'["billing", "delivery"]'}


def test_the_miners_choices_hold_the_labels_of_the_cases_that_it_does_not_read(server):
    rows = [{"input": f"t{n}", "expected": "ab"[n % 2], "split": "train"} for n in range(600)]
    rows += [{"input": f"r{n}", "expected": f"rare {n}", "split": "train"} for n in range(12)]
    rows += [{"input": split, "expected": "a", "split": split} for split in ("val", "test")]
    task = hs.Task("Label it.", rows, locked=["router"])
    search(task, server, lambda _: say("?"), strategy="pareto", max_rollouts=16)
    assert {len(json.loads(enum)) for enum in enums_sent(server)} == {14}


def decoding(**settings):
    return [{"op": "set_decoding", "decoding": settings}]


def test_no_author_may_rule_out_a_label(server):
    said = verdicts(
        hs.Task("Label it.", tickets()),
        server,
        decoding(answer_choices=["Billing", "Delivery"]),
        decoding(answer_schema={"type": "string", "minLength": 6}),
        decoding(answer_schema={"anyOf": [{"const": "billing"}, {"const": "delivery"}]}),
        [hook(kind="stop_check", pattern="[bd].*")],
        [hook(kind="stop_check", pattern="Queue: (billing|delivery)")],
        decoding(answer_choices=["billing", "delivery", "fraud", "other"]),
    )
    assert ["'fraud'" in one for one in said] == [True] * 5 + [False] and said[5] == "Accepted"


def test_no_author_may_rule_out_a_label_in_a_field(server):
    def schema(*labels):
        tags = {"type": "array", "items": {"pattern": f"^({'|'.join(labels)})$"}}
        return decoding(answer_schema={"type": "object", "properties": {"tags": tags}})

    task = hs.Task("Label it.", tickets(lambda label: json.dumps({"tags": [label]})))
    said = verdicts(task, server, schema("billing", "delivery"), schema(".*"))
    assert "'fraud' for tags" in said[0] and said[1] == "Accepted"


def test_try_knows_the_labels_and_opens_a_question_that_has_no_version(server, capsys):
    Path("task.py").write_text(f"import harness_search as hs\ntask = hs.Task('Say.', {tickets()})")
    model = server.model("small", lambda _: say("?"))
    with pytest.raises(hs.HarnessSearchError, match="waiting for edit 1"):
        hs.optimize("task.py", model=model, proposer=hs.External(wait=False), run_dir="run")
    Path("run/external/edit.yaml").write_text(
        "{summary: s, failure_class: knowledge, prediction: p}"
    )
    choices = "version: 1\ndecoding: {answer_choices: [billing, delivery]}"
    Path("run/external/harness/harness.yaml").write_text(choices)
    stored = json.loads(Path("run/external.json").read_text())
    stored.pop("version", None)
    for version, message in [({}, "'fraud'"), ({"version": 99}, "newer")]:
        Path("run/external.json").write_text(json.dumps(stored | version))
        main(["try", "run/external", "check", "--json"])
        assert message in capsys.readouterr().out


def test_a_brief_leads_to_train_cases_only(server):
    task = hs.Task("Help.", REFUNDS, [find_order, WRITE], teacher=list(logs(REFUNDS)))
    briefs, model = [], server.model("small", lambda _: finish("?"))
    with pytest.raises(hs.HarnessSearchError):
        hs.optimize(task, model=model, proposer=hs.External(instead=briefs.append))
    train = {row["id"][1:] for row in REFUNDS if row["split"] == "train"}
    assert set(re.findall(r"Refund A(\d+)", repr(briefs[0].task))) == train
    assert {case[1:] for case in briefs[0].teacher} == train and len(task.cases) == len(REFUNDS)


def test_the_miner_learns_optional_arguments_from_a_calls_column(server):
    @hs.tool(side_effects=False)
    def play(artist: str = "", volume: int = 5) -> str:
        """Play music."""
        return "playing"

    rows = [
        {"input": f"play band{n}", "calls": [{"name": "play", "arguments": {"artist": f"band{n}"}}]}
        for n in range(12)
    ]

    def small(request):
        if len(request["messages"]) == 2 or request["messages"][-1]["role"] == "tool":
            return finish("?")
        return call("play", artist=last(request).split()[1])

    run, _ = search(hs.Task("Play.", rows, [play], hs.graders.tool_calls()), server, small)
    assert (run.before, run.after) == (0, 1)


def test_ctrl_c_does_not_wait_for_a_tool_that_is_being_rehearsed(server):
    released, proposing, returned = threading.Event(), threading.Event(), []

    @hs.tool(side_effects=False)
    def slow(order_id: str) -> str:
        """Look up an order."""
        if proposing.is_set():
            time.sleep(0.5)  # Python misses a signal that comes just as a thread begins to wait
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            returned.append(released.wait(10))
        return ""

    def watch(progress):
        if "asking for edit" in progress.activity:
            proposing.set()

    model = server.model("small", lambda _: finish("?"))
    with pytest.raises(KeyboardInterrupt):
        hs.optimize(hs.Task("Help.", REFUNDS, [slow]), model=model, on_progress=watch)
    assert returned == []
    released.set()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_no_child_of_the_proposer_command_outlives_the_search(stop, server):
    server.model("small", lambda _: say("?"))
    Path("task.py").write_text(f"import harness_search as hs\ntask = hs.Task('Say.', {tickets()})")
    flags = ["--model", "small", "--base-url", server.url, "--price", "1,2", "--limit", "2"]
    command = "(trap '' TERM; exec sleep 20) & echo started; wait"
    flags += ["--proposer", "external", "--proposer-command", command]
    argv = [sys.executable, "-m", "harness_search.cli", "search", "task.py", *flags]
    with Popen(argv, stdout=PIPE, stderr=STDOUT, text=True) as process:
        assert any("started" in line for line in process.stdout)
        began = time.monotonic()
        process.send_signal(stop)
        process.stdout.read()  # it ends when the child, which shares it, has gone
    assert time.monotonic() - began < 10


WRAPPER = {
    "tools": {"decide": generated("return call_tool('refund', order_id=order_id)")["source"]}
}


def test_a_filter_is_left_out_with_the_edit_that_wrapped_the_write(server):
    updates = [{"code": WRAPPER}, {"tools": {"allow": ["find_order", "decide"]}}, {"plan": ["Go."]}]

    class DropsTheFirstEdit:
        def steps(self, state):
            for parent in [(), (0,), (0, 1)]:
                yield [hs.Propose(parent)]
            state.best, state.best_score = (1, 2), 0
            yield [hs.Try(state.best, case) for case in state.val]

    run, _ = search(
        hs.Task("Help.", REFUNDS, look_up_and(refund)),
        server,
        strategy=DropsTheFirstEdit(),
        proposer=lambda brief: brief.harness.model_copy(update=updates.pop(0)),
    )
    assert run.best == hs.Harness(plan=["Go."]) and len(run.edits) == 1
    assert all("refund" in tool_names(request) for request in server.requests)
    assert hs.report(run.run_dir)


def test_two_edits_may_not_do_what_one_may_not(server):
    example = {"input": "Refund it?", "calls": [{"name": "decide"}], "answer": "Done."}
    emptied = {"tools": {"decide": generated("return 'Refunded.'")["source"]}}
    updates = [{"code": WRAPPER, "examples": [example]}, {"code": emptied}]

    class TwoEdits:
        def steps(self, state):
            yield [hs.Propose(())]
            [second] = yield [hs.Propose((0,))]
            assert second.edit is None

    run, _ = search(
        hs.Task("Help.", REFUNDS, [find_order, WRITE]),
        server,
        strategy=TwoEdits(),
        proposer=lambda brief: brief.harness.model_copy(update=updates.pop(0)),
    )
    assert "an example does not call refund" in run.warnings[0]
