"""Makes a scripted model call a tool, and keeps what the model and the grader saw."""

from dataclasses import dataclass
from tempfile import TemporaryDirectory

from scripted import call, finish, last

import harness_search as hs

CASES = [{"input": "Go on.", "expected": "done", "split": "test"}]


@dataclass
class Seen:
    told: str
    """The result, as the model got it."""
    offered: dict
    calls: list


def calling(server, name, arguments):
    def reply(request):
        return finish() if request["messages"][-1]["role"] == "tool" else call(name, **arguments)

    return server.model("small", reply)


def measure(task, model, **options):
    with TemporaryDirectory() as folder:
        return hs.evaluate(task, model=model, run_dir=folder, **options)


def use(server, tool, name, arguments=None, *, live=False, **options):
    calls = []

    def grade(case, outcome):
        calls.extend(outcome.calls)
        return True

    task = hs.Task("Use the tool.", CASES, [tool], grade, **options)
    model = calling(server, name, arguments or {})
    if live:
        hs.solve(task, None, "Go on.", model=model)
    else:
        measure(task, model)
    request = server.requests[-1]
    offered = {one["function"]["name"]: one["function"] for one in request["tools"]}
    return Seen(last(request), offered, calls)
