"""The CPU and memory that `harness-search serve` takes for each request. Linux only.

The model is a stand-in that answers no call of a wave until all have arrived, so a wave succeeds
only if the server holds them all at once.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

REPLY = json.dumps(
    {
        "choices": [{"message": {"content": "billing"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 30, "completion_tokens": 1},
    }
).encode()
TASK = 'import harness_search as hs\ntask = hs.Task("Name the team for this ticket.", [])\n'


def message(first_line, body):
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{first_line}\r\n{headers}\r\n\r\n".encode() + body


async def read_body(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head, re.I)
    return await reader.readexactly(int(length[1]) if length else 0)


async def ask(port, number):
    body = {"messages": [{"role": "user", "content": f"I was charged twice for order {number}."}]}
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(message("POST /v1/chat/completions HTTP/1.1", json.dumps(body).encode()))
    reply = json.loads(await read_body(reader))
    writer.close()
    assert "choices" in reply and reply["choices"][0]["message"]["content"] == "billing", reply


def used(pid):
    """CPU seconds and resident megabytes."""
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu_s = (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
    return cpu_s, int(stat[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def measure(task, concurrency, waves):
    everyone = asyncio.Barrier(concurrency)

    async def model(reader, writer):
        try:
            while await read_body(reader):
                await everyone.wait()
                writer.write(message("HTTP/1.1 200 OK", REPLY))
            writer.write(message("HTTP/1.1 404 Not Found\r\nConnection: close", b"{}"))  # a probe
            writer.close()
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            writer.close()

    stand_in = await asyncio.start_server(model, "127.0.0.1", 0, backlog=2048)
    url = f"http://127.0.0.1:{stand_in.sockets[0].getsockname()[1]}/v1"
    command = [sys.executable, "-m", "harness_search.cli", "serve", task, "--port", "0"]
    command += ["--model", "small", "--base-url", url, "--max-per-minute", "1000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Serving"))
            port, samples = int(re.search(r":(\d+)/v1", line)[1]), []
            for wave in range(waves + 1):  # the first starts the threads, and is not counted
                numbers = range(wave * concurrency, (wave + 1) * concurrency)
                await asyncio.wait_for(asyncio.gather(*(ask(port, n) for n in numbers)), 300)
                samples.append(used(server.pid))
        finally:
            server.kill()
    return {
        "concurrency": concurrency,
        "requests": waves * concurrency,
        "cpu_ms_per_request": round(
            1000 * (samples[-1][0] - samples[0][0]) / waves / concurrency, 1
        ),
        "resident_mb_after_each_wave": [round(megabytes) for _, megabytes in samples],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=200)
    parser.add_argument("--waves", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task.py").write_text(TASK)
        print(json.dumps(asyncio.run(measure(folder, args.concurrency, args.waves))))
