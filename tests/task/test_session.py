import asyncio
import signal
import threading
import time
from contextlib import nullcontext, suppress

import pytest
from scripted import call, say
from tool_use import CASES, measure

import harness_search as hs
from harness_search.api.task_check import check_task


@pytest.mark.parametrize("command", ["solve", "check"])
def test_ctrl_c_does_not_wait_for_a_slow_tool_and_the_teardown_follows_it(server, command):
    release, torn_down, pressed = threading.Event(), threading.Event(), []

    def setup(case):
        yield
        if pressed:
            torn_down.set()

    def slow() -> None:
        release.wait(0.1)  # Python misses a signal that comes just as a thread starts to wait
        pressed.append(time.monotonic())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(20)

    task = hs.Task("", CASES, [slow], setup=setup, reference=lambda request, call: call("slow"))
    model = server.model("small", lambda request: call("slow"))
    try:
        with pytest.raises(KeyboardInterrupt):
            hs.solve(task, None, "Go on.", model=model) if command == "solve" else check_task(task)
        assert time.monotonic() - pressed[0] < 2.5
        assert not torn_down.is_set()
    finally:
        release.set()
    assert torn_down.wait(10)


@pytest.mark.parametrize("catches", [False, True])
def test_an_async_grader_that_would_block_on_a_judge_is_refused(server, catches):
    async def grade(case, outcome):
        with suppress(Exception) if catches else nullcontext():
            return outcome.ask("judge", "Right?") == "yes"
        return False

    task = hs.Task("", CASES, grade=grade)
    with pytest.raises(hs.BadInput, match=r"asyncio\.to_thread"):
        measure(task, server.model("small", lambda request: say("b")))
    assert any("asyncio.to_thread" in problem for problem in check_task(task).problems)


def test_an_async_grader_asks_a_judge_from_a_thread(server, tmp_path):
    async def grade(case, outcome):
        return await asyncio.to_thread(outcome.ask, "judge", "Right?") == "yes"

    server.model("judge", lambda request: say("yes"))
    (tmp_path / "models.toml").write_text(f'[judge]\nname = "judge"\nbase_url = "{server.url}"')
    task = hs.Task("", CASES, grade=grade, folder=tmp_path)
    assert measure(task, server.model("small", lambda request: say("b"))).accuracy == 1
