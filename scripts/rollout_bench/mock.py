"""Scripted OpenAI-compatible chat server. Standard library only, loopback only.

`python mock.py` prints its base URL; from Python use `with serve() as url`.
The request's model name selects the behaviour:

  steps-N[-lat-MS]  Stateless: N-1 calls to `lookup`, then one to `finish`,
                    each after MS milliseconds.
  any other name    Replies queued by `script(url, model, replies)`. The last
                    reply repeats; `requests(url, model)` returns what was sent.

A scripted reply is a dict with any of: tool, args (dict, or a raw string for
broken JSON), content, finish_reason, delay (seconds), status, error, headers,
patch (top-level overrides of the response body; None deletes the key).
"""

import asyncio
import contextlib
import itertools
import json
import re
import subprocess
import sys
import time
import urllib.request

STEPS = re.compile(r"steps-(\d+)(?:-lat-(\d+))?$")
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


class Mock:
    def __init__(self):
        self.scripts = {}
        self.log = {}
        self.ids = itertools.count()

    def next_reply(self, request):
        model = request["model"]
        if match := STEPS.search(model):
            done = sum(m["role"] == "tool" for m in request["messages"])
            delay = int(match[2] or 0) / 1000
            if done + 1 < int(match[1]):
                return {"tool": "lookup", "args": {"key": f"k{done}"}, "delay": delay}
            return {"tool": "finish", "args": {"message": "done"}, "delay": delay}
        if model not in self.scripts:
            return {"status": 404, "error": f"no script for {model}"}
        self.log[model].append({**request, "_time": time.monotonic()})
        queue = self.scripts[model]
        return queue.pop(0) if len(queue) > 1 else queue[0]

    def completion(self, model, reply):
        n = next(self.ids)
        message = {"role": "assistant", "content": reply.get("content")}
        if "tool" in reply:
            args = reply.get("args", {})
            function = {
                "name": reply["tool"],
                "arguments": args if isinstance(args, str) else json.dumps(args),
            }
            message["tool_calls"] = [{"id": f"call_{n}", "type": "function", "function": function}]
        reason = reply.get("finish_reason", "tool_calls" if "tool" in reply else "stop")
        body = {
            "id": f"chatcmpl-{n}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": USAGE,
            **reply.get("patch", {}),
        }
        return {key: value for key, value in body.items() if value is not None}

    async def route(self, path, request):
        if path.endswith("/script"):
            self.scripts[request["model"]] = request["replies"]
            self.log[request["model"]] = []
            return 200, {}, {}
        if path.endswith("/requests"):
            return 200, {}, self.log.get(request["model"], [])
        if not path.endswith("/chat/completions"):
            return 404, {}, {"error": {"message": "not found"}}
        reply = self.next_reply(request)
        await asyncio.sleep(reply.get("delay", 0))
        status = reply.get("status", 200)
        if status == 200:
            body = self.completion(request["model"], reply)
        else:
            body = {"error": {"message": reply.get("error", "scripted error")}}
        return status, reply.get("headers", {}), body

    async def connection(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"(?im)^content-length: *(\d+)", head)
                raw = await reader.readexactly(int(length[1])) if length else b"{}"
                status, headers, body = await self.route(head.split()[1], json.loads(raw))
                data = json.dumps(body).encode()
                headers = {
                    "Content-Type": "application/json",
                    "Content-Length": len(data),
                    **headers,
                }
                lines = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
                writer.write(f"HTTP/1.1 {status} Mock\r\n{lines}\r\n".encode() + data)
                await writer.drain()


@contextlib.contextmanager
def serve():
    """Run the server in a child process, so its CPU is not billed to the caller."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child.stdout.readline().strip()
        finally:
            child.terminate()


def _post(url, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, json.dumps(body).encode()) as response:
        return json.load(response)


def script(url, model, replies):
    _post(f"{url}/script", {"model": model, "replies": replies})


def requests(url, model):
    return _post(f"{url}/requests", {"model": model})


async def main():
    server = await asyncio.start_server(Mock().connection, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
