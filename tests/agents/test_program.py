"""The user's own program as the agent, on the real `openai` client."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import openai
import pytest
from scripted import call, error, last, say, text_of

import harness_search as hs
from harness_search.cli import main
from harness_search.search.proposers.case_lines import reason_of_code

pytestmark = pytest.mark.usefixtures("in_tmp")

ORDERS = {f"A{n}": {"status": "late" if n % 2 else "shipped"} for n in range(30)}
CASES = [{"input": f"Order {id}", "expected": one["status"]} for id, one in ORDERS.items()]
ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": ID}}]
HTTP = httpx.Client()  # shared, as a new one takes long to load its certificates


def client_for(base_url, api_key):
    return openai.OpenAI(base_url=base_url, api_key=api_key, http_client=HTTP)


def converse(client, messages):
    while True:
        reply = client.chat.completions.create(model="gpt", messages=messages, tools=TOOLS)
        messages.append((message := reply.choices[0].message).model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content
        for made in message.tool_calls:
            found = find(**json.loads(made.function.arguments))
            messages.append({"role": "tool", "tool_call_id": made.id, "content": json.dumps(found)})


def find(id: str):
    """Find an order."""
    return ORDERS[id]


def opening(request):
    return [{"role": "system", "content": "Help."}, {"role": "user", "content": request}]


def support(request, base_url, api_key):
    return converse(client_for(base_url, api_key), opening(request))


def able(request):
    if request["messages"][-1]["role"] == "tool":
        return say(json.loads(last(request))["status"])
    return call("find", id=last(request).split()[-1]) if request.get("tools") else say("A title")


def task_for(agent, cases=CASES[1:2], **more):
    return hs.Task("Help.", cases, agent=agent, folder=Path.cwd(), **more)


def measure(agent, model, harness=None, *, task=None, **options):
    result = hs.evaluate(task or task_for(agent), harness, model=model, split="all", **options)
    return result.as_json()


def graded_by_keeping(outcomes):
    return lambda case, outcome: outcomes.append(outcome) or outcome.answer == case.expected


def python(source):
    Path("agent.py").write_text(source)
    return [sys.executable, "-S", "agent.py"]


ASK = """
import json, os, sys, urllib.request
def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = json.load(urllib.request.urlopen(urllib.request.Request(url, body, key)))
    return reply["choices"][0]["message"]["content"]
"""


def has_ended(pid):
    for _ in range(500):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if state.strip()[:1] in (b"", b"Z"):
            return True
        time.sleep(0.01)
    return False


def test_a_command_on_the_openai_client_is_measured_and_billed(server):
    Path("agent.py").write_text(
        "import sys, openai\n"
        "asked = [{'role': 'user', 'content': sys.stdin.read()}]\n"
        "chunks = openai.OpenAI().chat.completions.create(model='m', messages=asked, stream=True)\n"
        "print(''.join(c.choices[0].delta.content or '' for c in chunks if c.choices))\n"
    )
    model = server.model("small", lambda _: say("late"))
    result = measure([sys.executable, "agent.py"], model, hs.Harness(rules=["Be brief."]))
    assert result["accuracy"] == 1
    assert result["spent_usd"] == pytest.approx(server.billed_usd)
    assert "Be brief." in text_of(server.requests[0])
    assert last(server.requests[0]) == "Order A1"


def test_the_grader_gets_the_calls_of_conversations_held_at_once(server):
    def both(request, base_url, api_key):
        with ThreadPoolExecutor() as pool:
            asked = ["Order A1", "Order A2", "Order A1"]
            return " ".join(pool.map(lambda one: support(one, base_url, api_key), asked))

    outcomes = []
    measure(
        None, server.model("small", able), task=task_for(both, grade=graded_by_keeping(outcomes))
    )
    assert outcomes[-1].answer == "late shipped late"
    made = sorted((c.name, c.arguments["id"], c.result["status"]) for c in outcomes[-1].calls)
    assert made == [("find", "A1", "late"), ("find", "A1", "late"), ("find", "A2", "shipped")]


def test_an_async_function_may_speak_responses_and_anthropic_messages(server):
    async def agent(request, base_url, api_key):
        async with openai.AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
            first = await client.responses.create(model="gpt", input=request)
        body = {"model": "claude", "max_tokens": 50, "messages": opening(first.output_text)[1:]}
        second = await asyncio.to_thread(
            HTTP.post, f"{base_url}/v1/messages", json=body, headers={"x-api-key": api_key}
        )
        return second.json()["content"][0]["text"]

    model = server.model("small", lambda request: say(last(request) + "!"))
    assert hs.solve(task_for(agent), None, "Hi", model=model) == "Hi!!"


def test_a_later_turn_is_answered_from_the_cache_when_the_program_runs_again(server):
    def two_turns(request, base_url, api_key):
        client, messages = client_for(base_url, api_key), opening("Order A2")
        converse(client, messages)
        return converse(client, [*messages, {"role": "user", "content": request}])

    model = server.model("small", able)
    assert measure(two_turns, model, run_dir="run")["accuracy"] == 1
    unused = hs.Harness(condenser={"kind": "summary", "max_steps": 50, "keep_steps": 2})
    assert measure(two_turns, model, unused, run_dir="run")["accuracy"] == 1
    assert len(server.requests) == 4


def test_a_request_without_the_harnesss_tools_goes_unchanged(server):
    def titled(request, base_url, api_key):
        client = client_for(base_url, api_key)
        client.chat.completions.create(model="gpt", messages=opening("A title, please")[1:])
        return converse(client, opening(request))

    task = task_for(titled, tools=[hs.tool(find, side_effects=False)])
    harness = hs.Harness(prompt="Look it up.")
    assert measure(None, server.model("small", able), harness, task=task)["accuracy"] == 1
    assert text_of(server.requests[0]) == "A title, please"
    assert server.requests[1]["messages"][0]["content"] == "Look it up."


def test_a_harness_for_other_tools_is_not_measured_as_if_it_applied(server):
    with pytest.raises(hs.HarnessSearchError, match=r"harness is not for them.*find"):
        measure(support, server.model("small", able), hs.Harness(tools={"allow": ["look_up"]}))


def test_a_search_improves_the_program_from_its_trajectories(server):
    seen = []

    def propose(brief):
        seen.extend(failure.trajectory for failure in brief.failures)
        return hs.Harness(
            rules=["Say the status alone."], tools={"descriptions": {"find": "Look."}}
        )

    def wordy(request):
        reply = able(request)
        is_told = "status alone" in text_of(request)
        return reply if is_told or "tool_calls" in reply else say("I looked it up.")

    model = server.model("small", wordy)
    result = hs.optimize(task_for(support, CASES), model=model, proposer=propose, max_rollouts=120)
    assert result.best.rules == ("Say the status alone.",)
    assert (result.before, result.after) == (0, 1)
    assert (seen[0].calls[0].name, seen[0].answer) == ("find", "I looked it up.")
    assert result.best.tools.descriptions == {"find": "Look."}
    assert "status" in seen[0].calls[0].text


def test_a_command_gets_its_own_settings_and_no_models_key(server, monkeypatch):
    Path("models.toml").write_text('[big]\nname = "big"\napi_key_env = "GATEWAY"\n')
    real = ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY", "GATEWAY", "SMALL"]
    for name in real:
        monkeypatch.setenv(name, f"real-{name}")
    monkeypatch.setenv("COPY", "Bearer real-OPENAI_API_KEY")
    monkeypatch.setenv("SHOP_API_KEY", "shop-3f9a1c77")
    agent = python("import json, os\njson.dump(dict(os.environ), open(f'{os.getpid()}.env', 'w'))")
    measure(None, server.model("small", able, api_key_env="SMALL"), task=task_for(agent, CASES[:2]))
    one, other = (json.loads(file.read_text()) for file in Path().glob("*.env"))
    assert "real-" not in json.dumps(one)
    assert one["SHOP_API_KEY"] == "shop-3f9a1c77"
    assert one["OPENAI_BASE_URL"] == one["ANTHROPIC_BASE_URL"] + "/v1"
    assert one["ANTHROPIC_API_KEY"] == one["OPENAI_API_KEY"] != other["OPENAI_API_KEY"]


def test_a_command_gets_no_key_from_a_dotenv_file_or_of_a_rarer_provider(server, monkeypatch):
    Path(".env").write_text("SHOP_API_KEY=shop\nexport GROQ_API_KEY = real-1\nGATEWAY=real-2\n")
    monkeypatch.setenv("NSCALE_API_KEY", "real-3")
    monkeypatch.setenv("OPENAI_TOKEN_LIMIT", "4000")
    hs.Model("nscale/big"), hs.Model("big", api_key_env="GATEWAY")
    agent = python(ASK + "ask('Hi')\njson.dump(dict(os.environ), open('given', 'w'))")
    measure(agent, server.model("small", able))
    given = json.loads(Path("given").read_text())
    keys = {given[name] for name in ("GROQ_API_KEY", "GATEWAY", "NSCALE_API_KEY")}
    assert keys == {given["OPENAI_API_KEY"]}
    assert given["OPENAI_TOKEN_LIMIT"] == "4000"
    assert "SHOP_API_KEY" not in given  # so the program's loader sets it


def test_another_key_is_refused(server):
    def agent(request, base_url, api_key):
        return support(request, base_url, "another")

    with pytest.raises(hs.HarnessSearchError, match=r"401.*use the key"):
        measure(agent, server.model("small", able))
    assert not server.requests


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_library", "status 1: ModuleNotFoundError"),
        (ASK + "ask('Hi')\nos.environ['SHOP_URL']", "status 1: KeyError: 'SHOP_URL'"),
        (ASK + "print(ask('Hi'))\nos.abort()", "died of signal"),
    ],
)
def test_the_programs_own_crash_is_not_scored(server, source, cause):
    with pytest.raises(hs.HarnessSearchError, match=rf"\('Order A.*{cause}.*no rollout could be"):
        measure(python(source), server.model("small", lambda _: say("late")))


def test_a_refused_request_spoils_the_rollout_unless_the_program_asks_again(server):
    def giving_up(request, base_url, api_key):
        with suppress(openai.BadRequestError):
            client = client_for(base_url, api_key)
            client.responses.create(model="gpt", input=request, previous_response_id="resp_1")
        return "late"

    model = server.model("small", able)
    with pytest.raises(hs.HarnessSearchError, match="sent a request that was refused"):
        measure(giving_up, model)
    assert measure(lambda *given: giving_up(*given) and support(*given), model)["accuracy"] == 1


def test_a_missing_program_is_bad_input(server):
    with pytest.raises(hs.BadInput, match=r"cannot start the agent 'python agent\.py'"):
        measure(["python agent.py"], server.model("small", able))


@pytest.mark.parametrize(
    ("reply", "parse"),
    [
        (call("find", order="A1"), str),
        (call("find", id="Z9"), str),
        (say("It is late"), json.loads),
        (say("It is late"), int),
        (say(""), str),
    ],
)
def test_a_crash_on_the_models_bad_reply_is_the_models_failure(server, reply, parse):
    result = measure(lambda *given: parse(support(*given)), server.model("small", lambda _: reply))
    assert result["accuracy"] == 0
    assert "wrong answer" not in json.dumps(result)


def stubborn(request, base_url, api_key):
    for _ in range(50):
        with suppress(openai.OpenAIError):
            return support(request, base_url, api_key)
    return "late"


def test_an_outage_or_a_spent_budget_stops_the_run_whatever_the_program_swallows(server):
    with pytest.raises(hs.Outage):
        measure(stubborn, server.model("down", lambda _: error(401)))
    assert len(server.requests) == 1
    with pytest.raises(hs.BudgetExhausted):
        measure(stubborn, server.model("small", able), budget_usd=1e-9)
    assert len(server.requests) == 1


def test_max_steps_limits_all_conversations_together(server):
    def endless(request, base_url, api_key):
        for number in range(50):
            support(f"Order A{number}", base_url, api_key)

    result = measure(None, server.model("small", able), task=task_for(endless, max_steps=5))
    assert "step_limit" in json.dumps(result)
    assert len(server.requests) == 5


WITH_CHILD = "sleep 60 & echo $! $$ > new; mv new pids; "


def test_processes_end_with_the_rollout_also_after_a_time_out(server):
    model = server.model("small", able)
    assert measure(["sh", "-c", WITH_CHILD + "echo late"], model)["accuracy"] == 1
    assert all(map(has_ended, Path("pids").read_text().split()))
    hanging = task_for(["sh", "-c", WITH_CHILD + "wait"], timeout_s=0.3)
    with pytest.raises(
        hs.HarnessSearchError, match=r"timeout_s of 0\.3; no rollout could be graded"
    ):
        measure(None, model, task=hanging)
    assert all(map(has_ended, Path("pids").read_text().split()))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_processes_end_with_the_command(server, stop):
    agent = ["sh", "-c", WITH_CHILD + "wait"]
    Path("task.py").write_text(
        f"import harness_search as hs\ntask = hs.Task('Help.', {CASES[:1]}, agent={agent})"
    )
    flags = ["--model", "small", "--base-url", server.url, "--price", "0,0", "--split", "all"]
    argv = [sys.executable, "-m", "harness_search.cli", "eval", "task.py", *flags]
    with subprocess.Popen(argv) as command:
        while not Path("pids").exists() and command.poll() is None:
            time.sleep(0.01)
        os.kill(command.pid, stop)
    assert all(map(has_ended, Path("pids").read_text().split()))


def test_ctrl_c_ends_the_processes_while_python_goes_on(server):
    agent = ["sh", "-c", WITH_CHILD + "sleep 0.1; kill -INT $PPID; wait"]
    with pytest.raises(KeyboardInterrupt):
        measure(agent, server.model("small", able))
    assert all(map(has_ended, Path("pids").read_text().split()))


def test_run_tells_of_a_crash_and_serve_and_export_refuse(server, capsys):
    Path("task.py").write_text(
        "import harness_search as hs\ntask = hs.Task('Help.', [], agent=['sh', '-c', 'exit 3'])"
    )
    flags = ["task.py", "--model", "small", "--base-url", server.url]
    assert main(["run", *flags, "Hi"])
    assert capsys.readouterr().err.strip().endswith("exited with status 3")
    for verb in (["serve", "--port", "0"], ["export", "--out", "out"]):
        assert main([*verb, *flags])
        assert "harness-search proxy" in capsys.readouterr().err


def test_a_program_that_never_asks_the_runs_model_is_named(server):
    task = hs.Task("Help.", CASES, agent=lambda request, base_url, api_key: "late")
    options = {"model": server.model("small", able), "limit": 4}
    assert "never called the run's model" in hs.evaluate(task, **options).warnings[0]
    with pytest.raises(hs.Outage, match="never called the run's model"):
        hs.optimize(task, **options)


def asks_within_its_tool(request, base_url, api_key):
    ask, messages = client_for(base_url, api_key).chat.completions.create, opening(request)
    message = ask(model="gpt", messages=messages, tools=TOOLS).choices[0].message
    title = ask(model="gpt", messages=opening("Summarise")).choices[0].message.content
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": title}
    ask(model="gpt", messages=[*messages, message.model_dump(), result], tools=TOOLS)


def apologises(request, base_url, api_key):
    with suppress(openai.APIError):
        return support(request, base_url, api_key)
    return "Sorry."


def asks_on_and_raises(request, base_url, api_key):
    try:
        return support(request, base_url, api_key)
    finally:
        ask = client_for(base_url, api_key).chat.completions.create
        ask(model="gpt", messages=opening("Summarise"))


def retries_to_the_step_limit(request, base_url, api_key):
    for _ in range(10):
        with suppress(openai.BadRequestError):
            return support(request, base_url, api_key)
    return ""


@pytest.mark.parametrize(
    ("agent", "hook"),
    [
        (support, "before_call(n, a, calls)"),
        (apologises, "before_call(n, a, calls)"),
        (asks_on_and_raises, "before_call(n, a, calls)"),
        (retries_to_the_step_limit, "before_call(n, a, calls)"),
        (asks_within_its_tool, "after_call(n, a, r, calls)"),
    ],
)
def test_a_proposer_is_shown_why_a_hook_crashed(server, agent, hook):
    harness = hs.Harness(code={"hooks": {"h": f"def {hook}: return 1 / 0"}})
    seen = []

    def propose(brief):
        seen.extend(reason_of_code(failure.trajectory) for failure in brief.failures)

    model = server.model("small", able)
    task = task_for(agent, CASES, max_steps=4)
    hs.optimize(task, harness=harness, model=model, proposer=propose, limit=2)
    assert seen
    assert all("ZeroDivisionError" in reason for reason in seen)
