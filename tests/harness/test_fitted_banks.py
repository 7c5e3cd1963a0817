"""Banks of any size are fitted, with or without an embedding model."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness.solved import NAMES, answers, calls, payments, user
from scripted import finish, say

import harness_search as hs
from harness_search.common.errors import BadInput
from harness_search.harness.bank import Bank
from harness_search.harness.fitted import router
from harness_search.harness.fitted.features import Situation
from harness_search.harness.fitted_settings import Router
from harness_search.models.embeddings.stored import cache_folder

pytestmark = pytest.mark.usefixtures("in_tmp")

EVERY_PART = {"similar": {}, "router": {}, "arguments": {}}


def pay(to: str, amount: int, urgent: bool = False) -> str:
    """Send money."""
    return "sent"


def solve(server, request, **harness):
    model = server.model("small", lambda asked: finish("Yes.") if "tools" in asked else say("Yes."))
    cases = [{"input": "Hi", "expected": "Hello."}]
    task = hs.Task("Help.", cases, tools=[pay])
    return hs.solve(task, hs.Harness(**harness), request, model=model)


@pytest.fixture
def hosted(server, in_tmp):
    server.embedding_model("vectors")
    entry = f'name = "vectors"\nbase_url = "{server.url}"\nprice = [1, 0]'
    Path("models.toml").write_text(f"[mine]\n{entry}")


@pytest.mark.usefixtures("hosted")
@pytest.mark.parametrize("model", [None, "mine"])
@pytest.mark.parametrize(
    "steps",
    [
        [answers([user("")], "")],
        [calls([user("Pay Ada 5")], "pay", to="Ada", amount=5)],
        [calls([user(" ")], "pay", to=name, amount=5) for name in ("Ada", "Ada", "Bo", "Bo")],
        [answers([user("?")], "No."), calls([user("?")], "pay", to="?", amount=1)],
    ],
    ids=["blank", "one", "blank calls", "contradicting"],
)
def test_a_tiny_bank_leaves_a_new_request_to_the_model(server, steps, model):
    bank = Bank(steps=steps, embedding_model=model)
    assert solve(server, "Is the shop open?", bank=bank, **EVERY_PART) == "Yes."


def test_an_empty_bank_is_refused(server):
    with pytest.raises(BadInput, match="no solved steps to fit it on"):
        solve(server, "Hi", bank=Bank(steps=[]), **EVERY_PART)


@pytest.mark.usefixtures("hosted")
def test_a_step_pays_once_for_each_text(server):
    steps = [
        calls([user(f"Send 5 to {name} {when}")], "pay", to=name, amount=5, urgent=when == "now")
        for name in NAMES
        for when in ("now", "later")
    ]
    bank, request = Bank(steps=steps, embedding_model="mine"), "Send 5 to Zoe now"
    solve(server, request, bank=bank, **EVERY_PART | {"arguments": {"decide_above": None}})
    sent = Counter(text for asked in server.sent_to("vectors") for text in asked["input"])
    assert sent[request] == sent["zoe"] == 1


def test_a_large_banks_router_is_read_from_disk_and_refitted_if_damaged(monkeypatch):
    monkeypatch.setattr(router, "LANDMARKS", 12)

    def probabilities():
        (moves,) = router.FittedRouter(payments(), Router()).probabilities([Situation("Send $5")])
        return list(moves.values())

    first = probabilities()
    (file,) = cache_folder("fitted").iterdir()
    np.save(file, np.load(file) * 0)
    assert probabilities() == [0.5, 0.5] != first
    file.write_bytes(b"damaged")
    assert probabilities() == first
