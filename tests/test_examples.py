"""Record, search and proxy, for an unchanged agent on each framework. The models are scripted."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import shop
from scripted import Raw, call, say, text_of, tool_names

pytestmark = [pytest.mark.examples, pytest.mark.usefixtures("in_tmp")]

EXAMPLES = Path(__file__).parents[1] / "examples"
CLI = [sys.executable, "-m", "harness_search.cli"]
RECORD = "proxy --model frontier --record logs.jsonl"
SEARCH = (
    "search logs.jsonl --model small --meta-model frontier --baseline frontier --judge frontier "
    "--run-dir runs/mine"
)
PROXY = "proxy --model small --harness runs/mine/best --fallback frontier"
RULE = "Call a tool before you answer."
UNSURE = "Could you give me your customer number?"


def support(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return say(last["content"])
    orders = re.findall(r"A\d+", text_of(request))
    if "Thank you" in last["content"] or not orders:
        return say("You are welcome.")
    tool = "cancel_order" if "cancel" in last["content"].lower() else "find_order"
    return call(tool, order_id=orders[-1])


def small(request):
    """Calls no tool unless its prompt tells it to."""
    reply = support(request)
    is_told = RULE in request["messages"][0]["content"]
    return reply if is_told or "tool_calls" not in reply else say(UNSURE)


def frontier(request):
    if "find_order" in tool_names(request):
        return support(request)
    if "submit_edit" in tool_names(request):
        return shop.submit({"op": "change_rules", "add": [RULE]})
    return say("VERDICT: fail" if UNSURE in json.dumps(request) else "VERDICT: pass")


def streaming(script):
    def respond(request):
        reply = script(request)
        if not request.get("stream"):
            return reply
        call_id = f"call_{len(request['messages'])}"
        calls = [{"index": 0, "id": call_id, **one} for one in reply.get("tool_calls", ())]
        choices = [
            {
                "index": 0,
                "delta": {"role": "assistant"} | ({"tool_calls": calls} if calls else reply),
            },
            {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"},
        ]
        events = [*(json.dumps({"choices": [choice]}) for choice in choices), "[DONE]"]
        text = "".join(f"data: {event}\n\n" for event in events)
        return Raw(200, text, {"Content-Type": "text/event-stream"})

    return respond


@contextmanager
def proxy(command):
    argv = [*CLI, *command.split(), "--port", "0"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield address[0]
        finally:
            process.terminate()


def output_of(argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def talk(framework, address, customers):
    variables = {"OPENAI_BASE_URL": f"{address}/v1", "ANTHROPIC_BASE_URL": address}
    variables |= {"OPENAI_API_KEY": "unused", "ANTHROPIC_API_KEY": "unused"}
    variables |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    argv = ["uv", "run", "--quiet", "--script", EXAMPLES / framework / "agent.py"]
    return output_of(argv, input=customers, env=inherited | variables).splitlines()


@pytest.mark.parametrize("framework", ["openai_agents", "langgraph", "pydantic_ai", "anthropic"])
def test_an_unchanged_agent_is_recorded_searched_and_moved_to_a_small_model(server, framework):
    for script in (small, frontier):
        server.model(name := script.__name__, streaming(script))
        with Path("models.toml").open("a") as file:
            file.write(f'[{name}]\nname = "{name}"\nbase_url = "{server.url}"\nprice = [1, 2]\n')

    with proxy(RECORD) as address:
        answers = talk(framework, address, (EXAMPLES / "customers.txt").read_text())
    assert answers[:2] == ["Order A101 is packed.", "Order A101 is cancelled."]

    result = json.loads(output_of([*CLI, *SEARCH.split(), "--json"]))
    assert result["before"] < 0.6
    assert result["after"] == 1
    assert result["by_kind"] == {"call": 1, "text": 1}

    server.requests.clear()
    with proxy(PROXY) as address:
        answers = talk(framework, address, "Is A199 on its way?\nCancel that, please.\n")
    assert answers == ["Order A199 is packed.", "Order A199 is cancelled."]
    # The miner's router makes the two calls, so the model is asked only for the replies.
    assert [request["model"] for request in server.requests] == ["small"] * 2
