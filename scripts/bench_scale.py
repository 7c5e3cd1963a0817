"""The peak memory of `harness-search eval` with 256 rollouts of 20 steps in flight.

The model is a scripted server, whose own cost is left out. Exits non-zero if the target is missed.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from bench_verbs import run
from rollout_bench.mock import Mock

TASK = Path(__file__).resolve().parent / "rollout_bench" / "task.py"
AT_ONCE, STEPS, MEMORY_MB = 256, 20, 1500


class Gathering(Mock):
    """Holds each rollout's last request, when its history is longest, until all are open."""

    def __init__(self) -> None:
        super().__init__()
        self.open = self.most_open = 0
        self.all_open = asyncio.Event()

    async def route(self, path, request):
        if sum(message["role"] == "tool" for message in request.get("messages", ())) == STEPS - 1:
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            if self.open == AT_ONCE:
                self.all_open.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.all_open.wait(), 240)
            self.all_open.set()
            self.open -= 1
        return await super().route(path, request)


@contextlib.contextmanager
def serving(mock: Mock) -> Iterator[str]:
    loop = asyncio.new_event_loop()
    starting = asyncio.start_server(mock.connection, "127.0.0.1", 0, backlog=2048)
    server = loop.run_until_complete(starting)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    loop.call_soon_threadsafe(server.close)


def main() -> int:
    with serving(mock := Gathering()) as url, tempfile.TemporaryDirectory() as folder:
        used = run(
            *("eval", TASK, "--option", f"cases={AT_ONCE}", "--split", "all", "--run-dir", folder),
            *("--model", f"steps-{STEPS}", "--base-url", url, "--price", "1,2", "--json"),
            *("--workers", AT_ONCE),
        )
    result = json.loads(used.printed)
    if (result["accuracy"], result["rollouts"]) != (1, AT_ONCE):
        sys.exit(f"not all {AT_ONCE} rollouts ran and passed: {result}")
    print(f"{AT_ONCE} rollouts of {STEPS} steps, {mock.most_open} requests at once: {used}")
    return not (mock.most_open == AT_ONCE and used.peak_mb < MEMORY_MB)


if __name__ == "__main__":
    raise SystemExit(main())
