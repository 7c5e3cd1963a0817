"""Runs of 0.1.0 on logs with calls and several turns."""

import json
from pathlib import Path

import pytest
from scripted import say

import harness_search as hs
from harness_search.common.data import digest
from harness_search.harness.schema import Example
from harness_search.runs.journal import Journal
from harness_search.task.inputs.tasks import DEFAULT_INSTRUCTIONS

CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}


def log(split):
    messages = [
        {"role": "user", "content": split},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "Oslo", "tool_call_id": "c"},
        {"role": "assistant", "content": "Oslo"},
        {"role": "user", "content": "Thanks"},
        {"role": "assistant", "content": "Bye"},
    ]
    return json.dumps({"id": split, "split": split, "messages": messages})


def test_a_run_on_first_turns_resumes_with_the_grader_that_the_refusal_names(server, in_tmp):
    Path("logs.jsonl").write_text("\n".join(map(log, ("train", "val", "test"))))
    task = hs.Task(DEFAULT_INSTRUCTIONS, "logs.jsonl", grade=hs.graders.exact, folder=in_tmp)
    keywords = {"model": server.model("small", lambda _: say("Oslo")), "run_dir": "run"}
    hs.optimize(task, **keywords)
    calls = [{"name": "find", "result": "Oslo"}]
    trace = Example(input="train", calls=calls, answer="Oslo", case="train")
    with Journal(Path("run")) as journal:  # as 0.1.0 left it
        noted = journal.note("fingerprint") | {"teacher traces": digest({"train": trace})}
        del noted["turns in teacher traces"]
        journal.set_note("fingerprint", noted)
        journal.set_note("code", None)
    server.requests.clear()
    with pytest.raises(hs.BadInput, match=r"grade=hs\.graders\.exact"):
        hs.optimize("logs.jsonl", **keywords)
    assert hs.optimize(task, **keywords).after == 1
    assert not server.requests
