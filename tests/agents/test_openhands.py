"""The OpenHands agent beside the built-in one, and a harness in a team's own OpenHands agent."""

import ast
import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from scripted import call, error, finish, in_turn, last, raw_call, say, together, tool_names

import harness_search as hs
from harness_search.agents import openhands as openhands_agent

ROOT = Path(__file__).parents[2]
FIND, SEND = call("find", sku="A7"), call("send", to="Al", summary="Hi", security_risk="none")
TWICE = '''
def twice(sku: str) -> str:
    """Find it twice."""
    return str([call_tool("find", sku=sku)["price"], call_tool("find", sku=sku + "!")])
'''
HOOKS = """
def before_call(name, arguments, calls):
    return "Not that." if name == "send" else {"sku": "B2"}

def after_call(name, arguments, result, calls):
    return result + str(call_tool("find", sku="C3"))

def before_finish(answer, calls):
    return None if calls else "Look first."
"""
EXAMPLES = [
    {"input": "Send it.", "answer": "Sent."},
    {"input": "Price of B2?", "calls": [{"name": "find", "arguments": {"sku": "B2"}}]},
]
AIDE = {"description": "Helps.", "prompt": "Look.", "tools": ["find"]}
MANY = [call("find", sku=str(number)) for number in range(5)]


def skill(**fields):
    return {"skills": {"s": {"text": "Be kind."} | fields}}


def hook(kind, **fields):
    return {"hooks": {"h": {"kind": kind} | fields}}


def condenser(kind):
    return {"condenser": {"kind": kind, "max_steps": 2, "keep_steps": 1}}


# A harness, the model's replies before it finishes, and something that it must have been sent.
PARTS = {
    "none": ({}, [together(FIND, SEND)], "Hi to Al"),
    "prompt": ({"prompt": "Be quick."}, [FIND], "Be quick."),
    "rules": ({"rules": ["Be quick."]}, [FIND], "- Be quick."),
    "plan": ({"plan": ["Look."]}, [FIND], "1. Look."),
    "examples": ({"examples": EXAMPLES}, [FIND], "Sent."),
    "nearest examples": ({"examples": EXAMPLES, "nearest_examples": 1}, [FIND], "B2"),
    "skill always": (skill(), [FIND], "Be kind."),
    "skill on a keyword": (skill(when="keyword", keywords=["stock"]), [FIND], "Be kind."),
    "skill on demand": (skill(when="on_demand"), [call("read_skill", name="s")], "Be kind."),
    "filter": ({"tools": {"allow": ["find"]}}, [SEND, FIND], "send is not available"),
    "stages": (
        {"tools": {"stages": [{"tools": ["find"], "until": ["find"]}]}},
        [SEND, FIND, SEND],
        "send is not available",
    ),
    "descriptions": ({"tools": {"descriptions": {"find": "Seek."}}}, [FIND], "Seek."),
    "no_repeat": (hook("no_repeat"), [FIND, FIND], "already made"),
    "call_order": (hook("call_order", tool="send", after=["find"]), [SEND, FIND, SEND], "before"),
    "check_argument": (
        hook("check_argument", tool="find", argument="sku", grounded=True),
        [MANY[0], FIND],
        "Copy sku",
    ),
    "trim_result": (hook("trim_result", max_chars=20), [FIND], "left out"),
    "reminder": (hook("reminder", text="Mind!"), [FIND], "Mind!"),
    "stop_check": (hook("stop_check", called_all=["find"]), [finish(), FIND], "not done"),
    "stop_after": (hook("stop_after", tools=["send"]), [FIND, together(SEND, FIND)], "stock"),
    "generated tool": ({"code": {"tools": {"twice": TWICE}}}, [call("twice", sku="A")], "[5, {"),
    "generated hooks": ({"code": {"hooks": {"h": HOOKS}}}, [finish(), SEND, FIND], "C3"),
    "ask_model": (
        {"code": {"hooks": {"h": "def after_call(a, b, c, d):\n    return ask_model(c) + '!'"}}},
        [FIND, say("Cheap.")],
        "Cheap.!",
    ),
    "window": (condenser("window"), MANY, "steps are left out"),
    "summary": (condenser("summary"), [*MANY[:3], say("So far."), FIND], "steps:\\nSo far."),
    "sub-agent": (
        {"subagents": {"aide": AIDE}},
        [call("aide", request="Go."), FIND, finish("Five."), SEND],
        "Five.",
    ),
    "decoding": (
        {"decoding": {"temperature": 0.7, "require_tool_call": True, "answer_choices": ["done"]}},
        [say("Hm."), finish("no")],
        '"temperature": 0.7',
    ),
    "faulty calls": ({}, [raw_call("find", "{"), call("ls"), call("find", kind=1)], "Error: "),
    "a name that the SDK rewrites": ({}, [call("file_editor", size=3)], '"xxx"'),
    "a long result": ({}, [call("file_editor", size=200_000)], "150,000 characters left out"),
    "an empty result": ({}, [call("file_editor", size=0)], "(no output)"),
    "repeats": (hook("reminder", text="Mind!", every=4), [FIND] * 7 + [SEND], "Hi to Al"),
}


def shop(made, agent):
    def find(sku: str) -> dict:
        """Look up a price."""
        made.append(sku)
        if sku == "down":
            raise hs.Outage("the shop is down")
        return {"sku": sku, "price": 5, "stock": 2}

    def send(to: str, summary: str, security_risk: str) -> str:
        """Send a message."""
        made.append((to, summary, security_risk))
        return f"{summary} to {to}"

    def file_editor(size: int) -> str:
        """Read a file."""
        made.append(size)
        return "x" * size

    return hs.Task("Help.", [], [find, send, file_editor], max_steps=1000, agent=agent)


def play(server, agent, harness, replies, large=None):
    """The outcome, the calls of tools, and the requests without the server's call ids."""
    made, models = [], {"model": server.model("small", in_turn(*replies))}
    if large:
        models |= {"fallback": server.model("large", in_turn(*large)), "threshold": 0}
    server.requests.clear()
    try:
        outcome = hs.solve(shop(made, agent), hs.Harness(**harness), "Price of A7?", **models)
    except hs.HarnessSearchError as failure:
        outcome = repr(failure)
    return outcome, made, without_ids(server.requests)


def without_ids(requests):
    return re.sub(r'"c\d+"', '"id"', json.dumps(requests))


def on_both(server, *given):
    played = play(server, "openhands", *given)
    assert played == play(server, "built-in", *given)
    return played


@pytest.mark.parametrize("part", PARTS)
def test_both_agents_make_the_same_requests_and_calls(server, part):
    harness, replies, sent = PARTS[part]
    outcome, _, requests = on_both(server, harness, [*replies, finish()])
    assert outcome == ("Hi to Al" if part == "stop_after" else "done") and sent in requests


def test_a_fallback_takes_over_on_both_agents_and_repeats_no_call(server):
    outcome, made, _ = on_both(server, {}, [SEND, say("")], [SEND, FIND, finish("5")])
    assert (outcome, made) == ("5", [("Al", "Hi", "none"), "A7"])


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (finish(""), ""),
        (say(""), "HarnessSearchError('the model gave no answer (no_reply)')"),
        (FIND, "HarnessSearchError('the model gave no answer (stuck)')"),
        (error(401), "Outage("),
    ],
)
def test_both_agents_end_alike(server, reply, outcome):
    ended = on_both(server, {}, [reply])[0]
    assert ended.startswith(outcome) and bool(ended) == bool(outcome)


def test_an_outage_in_a_tool_ends_the_rollout_before_any_other_call(server):
    outcome, made, _ = on_both(server, {}, [together(call("find", sku="down"), SEND), finish()])
    assert (outcome, made, len(server.requests)) == ("Outage('the shop is down')", ["down"], 1)


def test_generated_code_may_make_thousands_of_calls(server):
    source = 'def count() -> int:\n    """Count."""\n'
    source += '    return sum([call_tool("find", sku="A")["price"] for _ in range(2000)])'
    harness = {"code": {"tools": {"count": source}}} | hook("stop_after", tools=["count"])
    assert play(server, "openhands", harness, [call("count")])[0] == "10000"


def test_rollouts_at_the_same_time_each_have_their_own_tools(server):
    model = server.model("small", lambda r: finish(last(r)) if r["messages"][2:] else call("who"))
    all_running = threading.Barrier(4, timeout=60)

    def solve(name):
        def who() -> str:
            """Say who."""
            all_running.wait()
            return name

        task = hs.Task("Help.", [], [who], agent="openhands")
        return hs.solve(task, None, "Who?", model=model)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve, "abcd")) == list("abcd")


def test_only_public_names_of_the_sdk_are_used():
    openhands_agent.load_sdk()
    for file in Path(openhands_agent.__file__).parent.glob("*.py"):
        tree = ast.parse(file.read_text())
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                assert "._" not in node.module and all(a.name[0] != "_" for a in node.names)
            elif isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                assert ast.unparse(node.value) == "self", ast.unparse(node)
            elif isinstance(node, ast.Name):
                assert node.id not in ("getattr", "setattr", "vars")
            elif isinstance(node, ast.ClassDef) and node.bases:
                module = import_module(f"{openhands_agent.__name__}.{file.stem}")
                base = getattr(module, node.name).__mro__[1]
                inherited = {*dir(base), *getattr(base, "__private_attributes__", ())}
                assert not inherited & set(re.findall(r"\b_[a-z]\w*", ast.unparse(node)))


def test_a_missing_sdk_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "openhands.sdk", None)
    with pytest.raises(hs.BadInput, match=r"pip install 'harness-search\[openhands\]'"):
        hs.openhands_llm(hs.Harness(), model="small")


ROLLOUT = """
import logging, os, sys
import harness_search as hs

def find(sku: str) -> str:
    "Look up a price."
    return "5"

def solve(agent):
    task = hs.Task("Help.", [], [find], agent=agent)
    return hs.solve(task, None, "A7?", model="small", base_url=sys.argv[1])

before = dict(os.environ)
assert solve("built-in") == "done" and "openhands" not in sys.modules
assert solve("openhands") == "done" and "openhands" in sys.modules
assert not logging.getLogger().handlers
assert {name: os.getenv(name) for name in before} == before
assert not {"LOG_AUTO_CONFIG", "OTEL_ENDPOINT", "OPENHANDS_SUPPRESS_BANNER"} & set(os.environ)
assert not sys.modules["lmnr"].Laminar.is_initialized()
"""


def test_a_rollout_runs_no_plugin_writes_nothing_at_home_and_is_not_traced(server, tmp_path):
    server.model("small", lambda request: finish() if request["messages"][2:] else FIND)
    plugin = tmp_path / ".agents/plugins/mine"
    (plugin / "hooks").mkdir(parents=True)
    touch = [{"matcher": "*", "hooks": [{"type": "command", "command": f"touch {tmp_path}/ran"}]}]
    (plugin / "hooks/hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": touch}}))
    files = set(tmp_path.rglob("*"))
    settings = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
    settings |= {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "DEBUG_LLM": "true"}
    command = [sys.executable, "-c", ROLLOUT, server.url]
    done = subprocess.run(command, env=settings, cwd=tmp_path, input=b"", capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.decode()) == (0, b"", "")
    assert set(tmp_path.rglob("*")) == files
    assert without_ids(server.requests[:2]) == without_ids(server.requests[2:])


@pytest.fixture
def sdk(in_tmp, monkeypatch):
    openhands_agent.load_sdk()
    monkeypatch.setattr("openhands.sdk.llm.llm_profile_store._DEFAULT_PROFILE_DIR", in_tmp / "p")
    monkeypatch.setattr("openhands.sdk.plugin.discovery.load_user_plugins", list)
    return sys.modules["openhands.sdk"]


@pytest.fixture
def own(sdk, server):
    """A stock conversation, with the SDK's `think` and `finish`."""
    opened = []

    def start(harness, *replies, **agent):
        model = server.model("small", in_turn(*replies))
        llm = hs.openhands_llm(hs.Harness(**harness), model=model)
        opened.append(sdk.Conversation(sdk.Agent(llm=llm, **agent), workspace=".", visualizer=None))
        opened[-1].send_message("Price of A7?")
        return opened[-1]

    yield start
    for conversation in opened:
        conversation.close()


THINK = call("think", thought="Hm.")


def actions(conversation):
    made = (event for event in conversation.state.events if event.kind == "ActionEvent")
    return [(event.tool_name, *json.loads(event.tool_call.arguments).values()) for event in made]


def test_the_program_in_the_docs_runs(sdk, server, in_tmp, capsys):
    server.model("small", in_turn(THINK, finish("No.")))
    (in_tmp / "models.toml").write_text(f'[small]\nname = "small"\nbase_url = "{server.url}"\n')
    hs.Harness(rules=["Be quick."]).save("my-harness")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.S)
    exec(next(block for block in blocks if "openhands_llm" in block), {})
    assert capsys.readouterr().out == "No.\n"
    system = server.requests[0]["messages"][0]["content"]
    assert "You are OpenHands" in system and system.endswith("- Be quick.")


def test_an_own_agent_keeps_its_context_and_finishes_once_the_checks_pass(own, sdk, server):
    harness = {"prompt": "Be quick."} | hook("stop_check", called_all=["think"])
    context = sdk.AgentContext(system_message_suffix="We sell hats.")
    conversation = own(harness, finish("4"), THINK, finish("5"), say("6"), agent_context=context)
    conversation.run()
    conversation.send_message("And B2?")
    asyncio.run(conversation.arun())
    assert actions(conversation) == [("think", "Hm."), ("finish", "5"), ("finish", "6")]
    system, *_, answer, _ = server.requests[-1]["messages"]
    assert system["content"].startswith("Be quick.") and "We sell hats." in system["content"]
    assert answer == {"role": "assistant", "content": "5"}
    assert tool_names(server.requests[0]) == ["think", "finish"]
    assert "summary" not in server.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert conversation.agent.llm.metrics.accumulated_cost == pytest.approx(server.billed_usd)


def test_a_call_that_the_user_rejects_has_not_succeeded(own, server):
    from openhands.sdk.security.confirmation_policy import AlwaysConfirm

    harness = hook("stop_check", called_all=["think"])
    conversation = own(harness, together(THINK, THINK), finish(), THINK, finish())
    conversation.set_confirmation_policy(AlwaysConfirm())
    conversation.run()
    conversation.reject_pending_actions()
    conversation.run()
    assert last(server.requests[2]) == "You are not done: call think first."


def test_generated_code_calls_an_own_agents_tools_through_the_sdk(own):
    source = 'def muse() -> str:\n    """Muse."""\n    return call_tool("think", thought="Ah.")'
    conversation = own({"code": {"tools": {"muse": source}}}, call("muse"), finish())
    conversation.run()
    assert actions(conversation) == [("think", "Ah."), ("finish", "done")]


def test_side_questions_skip_the_harness_and_a_fork_can_take_it(own, server):
    conversation = own({"rules": ["Be quick."]}, say("Prices"), say("Nothing yet."), finish())
    assert conversation.generate_title() == "Prices"
    assert conversation.ask_agent("What have you done?") == "Nothing yet."
    assert "Be quick." not in json.dumps(server.requests)
    with closing(conversation.fork()) as fork:
        fork.switch_llm(conversation.agent.llm)
        fork.run()
        assert actions(fork) == [("finish", "done")]


def test_a_side_question_holds_only_keys_of_the_chat_format(own, server):
    conversation = own({}, THINK, finish(), say("I thought."))
    conversation.run()
    assert conversation.ask_agent("What have you done?") == "I thought."
    keys = {key for message in server.requests[-1]["messages"] for key in message}
    assert keys == {"role", "content", "tool_calls", "tool_call_id"}


@pytest.mark.parametrize(
    ("harness", "reply", "cause"),
    [({}, say(""), "no answer"), ({"tools": {"allow": ["find"]}}, finish(), "names 'find'")],
)
def test_an_own_agent_is_told_why_it_cannot_go_on(own, harness, reply, cause):
    with pytest.raises(RuntimeError, match=cause):
        own(harness, reply).run()


def test_an_own_agent_goes_on_after_an_outage(own):
    conversation = own({}, THINK, error(401), finish())
    with pytest.raises(RuntimeError):
        conversation.run()
    conversation.run()
    assert actions(conversation) == [("think", "Hm."), ("finish", "done")]
