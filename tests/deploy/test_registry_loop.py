"""The whole loop, on a running server that is asked for answers throughout."""

import itertools
import re
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from deploy.serving import serving_source
from deploy.tickets import ALL_TOPICS, ticket_model, write_task
from scripted import call, text_of
from shop import submit

import harness_search as hs
from harness_search.deploy.registry.policy import Forbidden
from harness_search.deploy.registry.source import RegistrySource

FILE = "registry.sqlite"
RULE = "Send voucher to promotions."
ANSWERS = {"v1": "unsure", "v2": "promotions"}


@contextmanager
def serving(task, model):
    with (
        closing(RegistrySource(FILE, "acme", log=True)) as source,
        serving_source(task, source, model=model) as client,
    ):
        yield client


class Traffic:
    def __init__(self, client):
        self.client, self.numbers, self.replies = client, itertools.count(1000), {}
        self.stop = threading.Event()

    def ask(self, topic="voucher"):
        ticket = f"T{next(self.numbers)}"
        messages = [{"role": "user", "content": f"Ticket {ticket}: my {topic}"}]
        reply = self.client.post("chat/completions", json={"messages": messages})
        body = reply.raise_for_status().json()
        answer = body["choices"][0]["message"]["content"]
        self.replies[ticket] = topic, body["system_fingerprint"], answer
        return body["id"], body["system_fingerprint"], answer

    def flow(self):
        while not self.stop.wait(0.15):
            self.ask()

    def report(self, count):
        for _ in range(count):
            feedback = {"id": self.ask()[0], "verdict": "wrong", "expected": "promotions"}
            self.client.post("feedback", json=feedback).raise_for_status()


def test_drift_reports_search_gate_shadow_approval_adoption_and_rollback(server, in_tmp):
    mid_case = {}  # by topic, what to do between the two model calls of a case

    def small(request):
        mid_case.pop(re.search(r"T\d+: my (\w+)", text_of(request))[1], lambda: None)()
        if request["messages"][-1]["role"] == "user":
            return call("find_customer", ticket=re.search(r"T\d+", text_of(request))[0])
        return ticket_model(request, knows=ALL_TOPICS)

    model = server.model("small", small)
    meta = server.model("meta", lambda _: submit({"op": "change_rules", "add": [RULE]}))
    file, options = write_task(in_tmp), {"tests": 6}
    with (
        hs.Registry.create(FILE, file, model, user="olga", options=options) as olga,
        hs.Registry(FILE, "pat") as pat,
        serving(hs.load_task(file), model) as client,
        ThreadPoolExecutor() as pool,
    ):
        olga.grant("pat", "proposer", "acme")
        traffic = Traffic(client)
        flows = [pool.submit(traffic.flow) for _ in range(2)]
        try:
            assert traffic.ask("parcel")[1:] == ("v1", "shipping")
            assert traffic.ask()[1:] == ("v1", "unsure")  # a topic that no case has

            traffic.report(12)
            found = pat.search("acme", meta_model=meta, max_rollouts=120, workers=2)
            assert found.harness.rules == (RULE,)
            assert not any(re.search(r"T1(0[6-9]|1\d)\b", text_of(r)) for r in server.requests)
            (run_dir,) = (journal.parent for journal in in_tmp.rglob("journal.sqlite"))
            (searched,) = hs.report(run_dir).decisions[0].searches
            assert (searched.finished, searched.test) == (True, None)  # it ended on validation

            assert not pat.gate(found.id).passed  # the held-out set has no such case yet
            with pytest.raises(Forbidden, match="a search has seen"):
                olga.review([1], "test", "acme")
            traffic.report(7)
            assert {report.split for report in olga.reports("acme")} == {"train"}
            olga.review(range(13, 20), "test", "acme")
            assert pat.gate(found.id).passed

            olga.shadow(found.id)
            for _ in range(200):
                assert traffic.ask()[1:] == ("v1", "unsure")
                if shadowed := olga.status()[1]["shadow"]:
                    break
            assert (olga.status()[1]["state"], shadowed["agreed"]) == ("shadow", 0)

            mid_case["gift"] = lambda: olga.approve(found.id)
            assert traffic.ask("gift")[1] == "v1"
            assert traffic.ask()[1:] == ("v2", "promotions")

            mid_case["coupon"] = lambda: olga.rollback("acme")
            assert traffic.ask("coupon")[1] == "v2"
            assert traffic.ask()[1:] == ("v1", "unsure")
        finally:
            traffic.stop.set()
        for flow in flows:
            flow.result()  # raises if any request failed
        steps = [event.action for event in olga.log() if event.action != "refused"]

    assert " ".join(steps) == "init grant search propose gate review gate shadow adopt rollback"
    assert len(traffic.replies) == next(traffic.numbers) - 1000
    assert all(a == ANSWERS[v] for topic, v, a in traffic.replies.values() if topic == "voucher")
    # Both model calls of a case had the version that its reply names. Replays come later.
    calls = defaultdict(lambda: {"user": [], "tool": []})
    for request in server.sent_to("small"):
        ticket = re.search(r"T\d+", text_of(request))[0]
        version = "v2" if RULE in text_of(request) else "v1"
        calls[ticket][request["messages"][-1]["role"]].append(version)
    for ticket, (_, version, _) in traffic.replies.items():
        assert calls[ticket]["user"][0] == calls[ticket]["tool"][0] == version
