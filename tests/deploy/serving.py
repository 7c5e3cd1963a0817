"""Runs `harness-search serve` in this process."""

import signal
import threading
from contextlib import contextmanager
from unittest.mock import patch

import httpx
import uvicorn

from harness_search.cli import main
from harness_search.deploy.guard import ServerLimits
from harness_search.deploy.server import app_for, solver_for
from harness_search.deploy.web import listen, web_server


@contextmanager
def serving(*arguments, verb="serve"):
    """Gives a client of the server that these arguments of the verb describe."""
    with patch.object(uvicorn.Server, "run", autospec=True) as run, patch.object(signal, "signal"):
        assert main([verb, *arguments, "--port", "0"]) == 0
    with client_of(run.call_args.args[0]) as client:
        yield client


def serving_source(task, source, token=None, limits=None, accept_metadata=False, **models):
    """The same, for a task and a source of harnesses that exist only in memory."""
    solver, limits = solver_for(task, **models), limits or ServerLimits()
    return client_of(web_server(app_for(solver, source, token, limits, accept_metadata)))


@contextmanager
def client_of(web):
    many = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=120, limits=many) as client:
                yield client
        finally:
            web.should_exit = True
            thread.join()


def ask(client, text, headers=None, **fields):
    body = {"messages": [{"role": "user", "content": text}]} | fields
    return client.post("/chat/completions", json=body, headers=headers)


def answer(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["message"]["content"]
