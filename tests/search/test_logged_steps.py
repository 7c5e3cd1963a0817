import json
from pathlib import Path

import pytest
from scripted import call, say, text_of

import harness_search as hs

pytestmark = pytest.mark.usefixtures("in_tmp")

SPLITS = ["train"] * 6 + ["val"] * 4 + ["test"] * 2


def user(text):
    return {"role": "user", "content": text}


def agent(text):
    return {"role": "assistant", "content": text}


def called(tool, result, **arguments):
    written = {"id": f"id_{tool}", **call(tool, **arguments)["tool_calls"][0]}
    return [
        {"role": "assistant", "content": None, "tool_calls": [written]},
        {"role": "tool", "tool_call_id": written["id"], "content": result},
    ]


def conversation(number, split, chat=0):
    order = f"{split}-{4400 + number}"
    return [
        {"role": "system", "content": "You cancel orders."},
        *[user("Hello"), agent("Hello, how can I help?")] * chat,
        user(f"Cancel {order}"),
        *called("find", "It is open.", order=order),
        agent(f"Shall I cancel {order}? Please confirm."),
        user("Yes"),
        *called("cancel", "Cancelled.", order=order),
        agent(f"All done, says the {split} desk."),
    ]


def write_logs(chat=0, changed=lambda number, messages: messages):
    rows = (
        {
            "id": f"log{number}",
            "split": split,
            "messages": changed(number, conversation(number, split, chat)),
        }
        for number, split in enumerate(SPLITS)
    )
    Path("logs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "logs.jsonl"


def order_in(request):
    return text_of(request).rpartition("Cancel ")[2].split()[0]


def as_logged(request):
    message = request["messages"][-1]
    if message["role"] == "user" and message["content"].startswith(("Cancel", "Yes")):
        return call("cancel" if message["content"] == "Yes" else "find", order=order_in(request))
    return say("Very well.")


def only_talks(request):
    return say("Very well.")


def search(server, script, logs=None, **options):
    model = server.model("small", script)
    return hs.optimize(logs or write_logs(), model=model, run_dir="run", **options)


class Asks:
    """A strategy that asks for edits of the starting harness until there are no more."""

    def steps(self, state):
        self.state, self.proposals = state, []
        self.results = yield [hs.Try((), case) for case in state.val]
        tries = [hs.Try((), case) for case in state.train]
        results = yield tries
        shown = tuple(ask for ask, one in zip(tries, results, strict=True) if one.score < 1)
        for _ in range(8):
            [proposal] = yield [hs.Propose((), shown[:1])]
            if proposal.edit is None:
                break
            self.proposals.append(proposal)
            state.best += (proposal.edit,)
        yield [hs.Try(state.best, state.val[0])]


def once(harness):
    return lambda brief: None if brief.attempts or brief.rejections else harness


def test_the_miner_teaches_calls_and_replies_with_the_turns_before_them(server):
    def imitates(request):
        return as_logged(request) if text_of(request).count("Cancel ") > 1 else say("Very well.")

    run = search(server, imitates, only=["examples"])
    assert run.before < run.after == 1
    confirmed = [example for example in run.best.examples if example.input == "Yes"]
    assert confirmed
    for example in confirmed:
        [made] = example.calls
        assert made.arguments["order"] in example.history[-1]["content"]
        assert (made.result, example.answer) == ("Cancelled.", "All done, says the train desk.")


@pytest.mark.parametrize("chat", [1, 4])
def test_a_model_that_only_talks_scores_half_however_many_steps_are_text(server, chat):
    strategy = Asks()
    search(server, only_talks, write_logs(chat), strategy=strategy, proposer=once(None))
    assert sum(result.score for result in strategy.results) == len(strategy.results) / 2


def test_no_step_of_an_examples_conversation_judges_the_edit(server):
    def proposer(brief):
        if brief.attempts:
            return None
        example = {"input": "Yes", "history": [agent("Shall I cancel train-4402? Please confirm.")]}
        return hs.Harness(examples=[example | {"answer": "Done."}])

    strategy = Asks()
    search(server, only_talks, strategy=strategy, proposer=proposer)
    assert strategy.proposals[0].examples == {"log2-1", "log2-2", "log2-3", "log2-4"}


def test_under_a_limit_examples_also_come_from_the_turns_before_a_step(server):
    run = search(server, only_talks, write_logs(chat=1), strategy=Asks(), limit=4)
    assert len(run.best.examples) > 4
    assert all(one.answer.startswith("Hello") for one in run.best.examples if one.input == "Hello")


def hooks_of(harness):
    return {(h.kind, h.tools[0] if h.kind == "confirm" else h.tool) for h in harness.hooks.values()}


def test_the_miner_offers_the_hooks_that_every_log_keeps_and_leaves_the_agent_free(server):
    run = search(server, only_talks, strategy=Asks())
    assert hooks_of(run.best) == {
        ("call_order", "cancel"),
        ("check_argument", "cancel"),
        ("check_argument", "find"),
        ("confirm", "cancel"),
    }
    assert (run.best.tools, run.best.decoding) == (hs.Harness().tools, hs.Harness().decoding)
    logged = server.model("logged", as_logged)
    assert hs.evaluate("logs.jsonl", model=logged, harness=run.best).accuracy == 1


def test_one_log_that_breaks_a_pattern_rules_its_hook_out(server):
    def hasty(number, messages):
        at_once = [messages[0], user("Drop my order"), *called("cancel", "Done.", order="last")]
        return messages if number else at_once

    run = search(server, only_talks, write_logs(changed=hasty), strategy=Asks())
    assert hooks_of(run.best) == {("check_argument", "find")}


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"hooks": {"end": {"kind": "stop_after", "tools": ["cancel"]}}}, "raw result"),
        ({"hooks": {"on": {"kind": "stop_check", "called_all": ["find"]}}}, "refuse a reply"),
        ({"tools": {"stages": [{"tools": ["find"], "until": ["find"]}]}}, "from speaking"),
        ({"decoding": {"answer_choices": ["Yes", "No"]}}, "other replies"),
        ({"tools": {"allow": ["find", "cancel"]}}, "no way to call refund"),
        ({"rules": ["Cancel train-4403 at once."]}, "copies 'train-4403'"),
        ({"rules": ["The parcel is zx-9912."]}, "copies 'zx-9912'"),
    ],
)
def test_the_critic_rejects_what_would_silence_hide_or_memorise(server, edit, reason):
    def varied(number, messages):
        if number == 1:
            messages[3]["content"] = "It is in parcel zx-9912."
        refund = [user("And my money?"), *called("refund", "Sent."), agent("It is sent.")]
        return messages + refund * (SPLITS[number] == "test")

    logs, proposer = write_logs(changed=varied), once(hs.Harness(**edit))
    run = search(server, only_talks, logs, strategy=Asks(), proposer=proposer)
    assert run.best == run.start
    assert any(reason in warning for warning in run.warnings)


def test_the_meta_agent_reads_a_step_and_tries_a_draft_and_sees_only_train(server):
    def meta(request):
        case = "log0-1"
        grounded = {"kind": "check_argument", "tool": "find", "argument": "order", "grounded": True}
        find = [{"tool": "find", "arguments": {"order": "train-4400"}}]
        moves = [
            call("read_trajectory", case=case),
            call("read", name="answers"),
            call("draft_edit", operations=[{"op": "set_hook", "name": "h", "hook": grounded}]),
            call("try_calls", case=case, calls=find),
            call("try_calls", case=case, calls=[{"tool": "find", "arguments": {"order": "x-1"}}]),
            call("try_with_model", case=case),
            call("submit_edit", summary="s", failure_class="tool_use", prediction="p"),
        ]
        return moves[sum(message["role"] == "tool" for message in request["messages"])]

    class AsksOnce:
        def steps(self, state):
            first = hs.Try((), "log0-1")
            yield [first, *(hs.Try((), case) for case in state.val)]
            yield [hs.Propose((), (first,))]

    search(
        server,
        only_talks,
        strategy=AsksOnce(),
        meta_model=server.model("meta", meta),
        proposer="meta",
    )
    request = server.sent_to("meta")[-1]
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    step, cases, _, right, refused, with_model = results
    for view in (step, with_model):
        assert "user: Cancel train-4400" in view
        assert 'The log\'s call: find({"order": "train-4400"})' in view
        assert "model: Very well." in view
    assert "Shall I cancel train-4405?" in cases
    assert "Score: 1" in right
    assert "refused" in refused
    assert "Score: 0" in refused
    for secret in ("val-44", "test-44", "val desk", "test desk"):
        assert secret not in json.dumps(request)


def test_an_external_proposer_tries_a_step_and_finds_only_train_in_its_folder(server):
    command = """./try call log0-1 find '{"order": "train-4400"}' > tried.txt; ./try done"""
    external = hs.External(folder="edits", command=command)
    search(server, only_talks, strategy=Asks(), proposer=external)
    assert "Score: 1" in Path("edits/tried.txt").read_text()
    failure = min(Path("edits/failures").iterdir())
    assert "The conversation so far:\nuser: Cancel train-44" in failure.read_text()
    written = "".join(file.read_text() for file in Path("edits").rglob("*") if file.is_file())
    assert not any(secret in written for secret in ("val-44", "test-44", "val desk", "test desk"))
