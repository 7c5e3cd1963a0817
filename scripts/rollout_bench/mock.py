"""Scripted OpenAI-compatible chat server. Standard library only, loopback only.

`python mock.py` prints its base URL; from Python use `with serve() as url`.
The model `steps-N` makes N-1 calls to `lookup`, then one to `finish`.
"""

import asyncio
import contextlib
import itertools
import json
import re
import subprocess
import sys

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


class Mock:
    def __init__(self):
        self.ids = itertools.count()

    async def route(self, path, request):
        """The status and the body."""
        if not path.endswith("/chat/completions"):
            return 404, {"error": {"message": "not found"}}
        done = sum(message["role"] == "tool" for message in request["messages"])
        if done + 1 < int(request["model"].rpartition("steps-")[2]):
            function = {"name": "lookup", "arguments": json.dumps({"key": f"k{done}"})}
        else:
            function = {"name": "finish", "arguments": json.dumps({"message": "done"})}
        number = next(self.ids)
        call = {"id": f"call_{number}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        return 200, {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": USAGE,
        }

    async def connection(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"(?im)^content-length: *(\d+)", head)
                raw = await reader.readexactly(int(length[1])) if length else b"{}"
                status, body = await self.route(head.split()[1], json.loads(raw))
                data = json.dumps(body).encode()
                lines = f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n"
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


async def main():
    server = await asyncio.start_server(Mock().connection, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
