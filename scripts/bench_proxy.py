"""The start-up time of `harness-search proxy`, and its CPU for a step of 20 messages. Linux only.

The baseline passes the same bytes on unread, through the same web server and HTTP client. The model
is a stand-in. In the last part it answers no call until every conversation has one in flight.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from bench_serve import message, read_body, used

import harness_search as hs

BARE = """
import sys
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import Route
from harness_search.deploy.web import listen, web_server
from harness_search.models.wire.connections import fetch

async def forward(request):
    url = sys.argv[1] + "/chat/completions"
    return Response(await run_in_threadpool(fetch, url, {}, await request.body(), 60))

listener = listen("127.0.0.1", 0)
print(f"Serving :{listener.getsockname()[1]}/v1", file=sys.stderr, flush=True)
app = Starlette(routes=[Route("/v1/chat/completions", forward, methods=["POST"])])
web_server(app).run([listener])
"""
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": n, "description": "Act. " * 20, "parameters": PARAMETERS},
    }
    for n in ["refund", *(f"find_{number}" for number in range(9))]
]
ORDER = {"tool": "refund", "argument": "order"}
HARNESS = hs.Harness(
    rules=["Refund only the order that the user names."],
    hooks={"known_order": {"kind": "check_argument", "grounded": True} | ORDER},
)


def calling(name, order, call_id):
    function = {"name": name, "arguments": json.dumps({"order": order})}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def conversation(order):
    """Twenty messages, which with the tools make 10 kB."""
    messages = [{"role": "system", "content": "Follow the shop's policy. " * 100}]
    for turn in range(4):
        result = json.dumps({f"item {n}": f"{order} was sent on day {turn}" for n in range(15)})
        messages += [
            {"role": "user", "content": f"What of part {turn} of order {order}?"},
            calling("find_0", order, f"call_{turn}"),
            {"role": "tool", "tool_call_id": f"call_{turn}", "content": result},
            {"role": "assistant", "content": "It is on its way to you. " * 5},
        ]
    texts = {"user": "Can I send it back?", "assistant": "Yes. Shall I refund it?"}
    messages += [{"role": role, "content": text} for role, text in texts.items()]
    return [*messages, {"role": "user", "content": f"Refund {order}"}]


class StandIn:
    everyone = None

    async def serve(self, reader, writer):
        try:
            while body := await read_body(reader):
                last = json.loads(body).get("messages", [{}])[-1]
                if self.everyone:
                    await self.everyone.wait()
                said = {"role": "assistant", "content": last.get("content")}
                if last.get("role") == "user":
                    said = calling("refund", last["content"].split()[-1], "the same for all")
                usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 9}
                reply = {"choices": [{"message": said, "finish_reason": "stop"}], "usage": usage}
                writer.write(message("HTTP/1.1 200 OK", json.dumps(reply).encode()))
            writer.write(message("HTTP/1.1 404 Not Found\r\nConnection: close", b"{}"))  # a probe
            writer.close()
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()


async def converse(port, orders):
    """Two steps for each order, on one connection. Fails if a reply is another conversation's."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def step(messages):
        body = json.dumps({"model": "any", "messages": messages, "tools": TOOLS}).encode()
        writer.write(message("POST /v1/chat/completions HTTP/1.1", body))
        reply = json.loads(await read_body(reader))
        assert "choices" in reply, reply
        return reply["choices"][0]["message"]

    for order in orders:
        said = await step(messages := conversation(order))
        (call,) = said["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {"order": order}, said
        result = {"role": "tool", "tool_call_id": call["id"], "content": f"Paid {order}"}
        assert (await step([*messages, said, result]))["content"] == f"Paid {order}"
    writer.close()


@contextmanager
def started(command):
    """Gives the process, its port, and the seconds until it listened."""
    since = time.monotonic()
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving"))
            yield server.pid, int(re.search(r":(\d+)/v1", line)[1]), time.monotonic() - since
        finally:
            server.kill()


async def measure(folder, steps, conversations):
    model = StandIn()
    server = await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=2048)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    HARNESS.save(folder / "harness")
    proxy = ["-m", "harness_search.cli", "proxy", "--port", "0", "--model", "small"]
    proxy += ["--base-url", url, "--price", "1,2"]
    commands = {
        "bare": ["-c", BARE, url],
        "no harness": proxy,
        "recording": [*proxy, "--record", str(folder / "logs.jsonl")],
        "harness": [*proxy, "--harness", str(folder / "harness")],
    }
    for name, command in commands.items():
        with started(command) as (pid, port, start_s):
            found = {"start_s": round(start_s, 2), "start_cpu_s": used(pid)[0]}
            await converse(port, ["A0"])  # what loads on first use is not counted
            before_s = used(pid)[0]
            await converse(port, [f"A{n}" for n in range(steps // 2)])
            found["cpu_ms_per_step"] = round(1000 * (used(pid)[0] - before_s) / steps, 2)
            if name != "bare":
                model.everyone = asyncio.Barrier(conversations)
                talks = (converse(port, [f"B{n}", f"C{n}"]) for n in range(conversations))
                await asyncio.wait_for(asyncio.gather(*talks), 300)
                model.everyone = None
                found |= {"held_at_once": conversations, "resident_mb": round(used(pid)[1])}
        print(json.dumps({name: found}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--conversations", type=int, default=500)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(Path(temporary), args.steps, args.conversations))
