"""Runs on logged steps: the judge, agreement by kind, verdicts and resuming."""

import base64
import gzip
import json
import re

import pytest
from scripted import call, last, say

import harness_search as hs
from harness_search.graders.logged_step import LoggedStep

PROMPT = "You are the order desk."


def log(number):
    arguments = json.dumps({"order": number})
    made = {"id": "a", "type": "function", "function": {"name": "find", "arguments": arguments}}
    messages = [
        {"role": "system", "content": PROMPT},
        {"role": "user", "content": f"Where is order {number}"},
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "a", "content": f"shipped on day {number}"},
        {"role": "assistant", "content": "It has shipped."},
    ]
    return {"id": f"log{number}", "messages": messages}


def agent(text):
    def script(request):
        if request["messages"][-1]["role"] == "tool":
            return say(text)
        return call("find", order=int(last(request).split()[-1]))

    return script


def judge(request):
    return say("VERDICT: FAIL" if "No idea" in last(request) else "VERDICT: PASS")


@pytest.fixture
def logs(tmp_path):
    (file := tmp_path / "logs.jsonl").write_text("\n".join(json.dumps(log(n)) for n in range(10)))
    return file


def test_a_judge_can_be_added_without_paying_for_the_steps_again(server, logs, tmp_path):
    keywords = {"model": server.model("small", agent("No idea.")), "run_dir": tmp_path / "run"}
    unjudged = hs.evaluate(logs, **keywords)
    assert unjudged.as_json()["by_kind"] == {"call": 1, "text": 1}
    assert "nobody judged" in unjudged.warnings[0]

    judged = hs.evaluate(logs, judge=server.model("frontier", judge), **keywords)
    assert (judged.by_kind, judged.accuracy) == ({"call": 1, "text": 0}, 0.5)
    assert not judged.warnings
    assert len(server.sent_to("small")) == judged.cases

    sent = len(server.requests)
    again = hs.evaluate(logs, judge=server.model("frontier", judge), **keywords)
    assert (again.by_kind, len(server.requests)) == (judged.by_kind, sent)


def test_there_is_no_switch_on_text_that_nobody_judged(server, logs, tmp_path):
    small = server.model("small", agent("On its way."), price=(0.1, 0.1))
    frontier = server.model("frontier", lambda r: (agent("Sent.") if r.get("tools") else judge)(r))
    keywords = {"model": small, "baseline": frontier, "split": "all", "run_dir": tmp_path / "run"}
    hs.evaluate(logs, **keywords)
    assert hs.report(tmp_path / "run", margin=0.5).verdict == "needs a judge"

    result = hs.evaluate(logs, judge=frontier, **keywords)
    assert hs.report(tmp_path / "run", margin=0.5).verdict == "switch"
    assert "also the judge, which favours the baseline" in result.warnings[0]


@pytest.mark.parametrize(("right", "verdict"), [(0, "stay"), (6, "not enough cases")])
def test_many_good_text_steps_do_not_hide_poor_call_steps(server, logs, tmp_path, right, verdict):
    chat = [{"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Welcome."}]
    rows = [log(n) | {"messages": log(n)["messages"] + chat * 3} for n in range(10)]
    logs.write_text("\n".join(map(json.dumps, rows)))

    def script(request, right=10):
        if last(request) == "Thanks":
            return say("Welcome.")
        is_wrong = last(request).startswith("Where") and int(last(request).split()[-1]) >= right
        return call("find", order=-1) if is_wrong else agent("It has shipped.")(request)

    small = server.model("small", lambda request: script(request, right), price=(0.1, 0.1))
    frontier = server.model("frontier", script)
    keywords = {"baseline": frontier, "judge": frontier, "split": "all", "run_dir": tmp_path / "r"}
    assert hs.evaluate(logs, model=small, **keywords).accuracy >= 0.8
    report = hs.report(tmp_path / "r", margin=0.5, markdown=tmp_path / "report.md")
    assert report.verdict == verdict
    assert report.decisions[0].gap.by_kind["call"].value == pytest.approx(right / 10 - 1)
    assert "the gap on call steps" in (tmp_path / "report.md").read_text()


def test_the_page_shows_agreement_and_each_steps_conversation(server, logs, tmp_path):
    run = hs.evaluate(logs, model=server.model("small", agent("Sent.")), run_dir=tmp_path / "run")
    hs.report(run.run_dir, html=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Call steps" in page
    assert "accuracy" not in re.sub(r"(?s)<(script|style).*?</\1>", "", page).lower()
    (pack,) = re.findall(r'id="pack-\d+">([^<]+)', page)
    shown = json.loads(gzip.decompress(base64.b64decode(pack)))
    longest = max((case["messages"] for case in shown["cases"]), key=len)
    assert [title for title, *_ in longest] == ["System", "User", "Assistant", "Tool result"]
    assert longest[2][1].startswith('find({"order"')


def test_a_search_saves_what_it_searched_for(server, logs, tmp_path):
    splits = ["train", "val", "test"] * 3
    rows = [log(number) | {"split": split} for number, split in enumerate(splits)]
    rows[0]["messages"][0]["content"] = "Also in train."
    rows[2]["messages"][0]["content"] = "Only in test."
    logs.write_text("\n".join(map(json.dumps, rows)))
    small = server.model("small", agent("Sent."))
    run = hs.optimize(logs, model=small, max_rollouts=60, run_dir=tmp_path / "run")
    assert run.as_json()["by_kind"] == {"call": 1, "text": 1}
    saved = json.loads((run.best_dir / "searched_for.json").read_text())
    assert (saved["system_prompts"], saved["tools"]) == ([PROMPT, "Also in train."], ["find"])


def test_the_tested_model_is_refused_as_judge_before_any_call(server, logs, tmp_path):
    small = server.model("small", agent("Sent."))
    with pytest.raises(hs.BadInput, match="cannot judge its own"):
        hs.evaluate(logs, model=small, judge=small, run_dir=tmp_path / "run")
    assert not server.requests


def test_a_changed_log_is_not_resumed(server, logs, tmp_path):
    keywords = {"model": server.model("small", agent("Sent.")), "run_dir": tmp_path / "run"}
    hs.evaluate(logs, **keywords)
    logs.write_text(logs.read_text().replace("shipped on day 3", "lost"))
    with pytest.raises(hs.BadInput, match="other cases"):
        hs.evaluate(logs, **keywords)


def test_a_judge_also_compares_plain_answers(server, tmp_path):
    cases = [{"input": "Where is it?", "expected": "It has shipped.", "split": "test"}]
    small, frontier = server.model("small", lambda _: say("Sent.")), server.model("frontier", judge)
    keywords = {"model": small, "judge": frontier, "run_dir": tmp_path / "run"}
    assert hs.evaluate(hs.Task("Answer.", cases), **keywords).accuracy == 1
    with pytest.raises(hs.BadInput, match="grader of its own"):
        hs.evaluate(hs.Task("Answer.", cases, grade=lambda *_: True), **keywords)


def test_the_step_grader_needs_a_judge_on_plain_cases_too(server, tmp_path):
    cases = [{"input": f"Order {n}?", "expected": "Sent.", "split": "test"} for n in range(10)]
    small = server.model("small", lambda _: say("No idea."), price=(0.1, 0.1))
    frontier = server.model("frontier", lambda _: say("Sent."))
    task = hs.Task("Answer.", cases, grade=LoggedStep())
    run = hs.evaluate(task, model=small, baseline=frontier, run_dir=tmp_path / "run")
    assert hs.report(run.run_dir, margin=0.5).verdict == "needs a judge"
