import signal
import threading
import time

import pytest
from scripted import call

import harness_search as hs
from harness_search.api.task_check import check_task

CASES = [{"input": "a", "expected": "b"}]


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
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            hs.solve(task, None, "a", model=model) if command == "solve" else check_task(task)
        assert time.monotonic() - pressed[0] < 2.5
        assert not torn_down.is_set()
    finally:
        release.set()
        signal.signal(signal.SIGINT, before)
    assert torn_down.wait(10)
