import pytest

from harness_search.models import pacing
from harness_search.models.client import ModelClient
from harness_search.models.exchange import Request
from harness_search.models.ledger import Ledger
from harness_search.runs.journal import Journal


@pytest.fixture
def client():
    with Journal(None) as journal:
        yield ModelClient(Ledger(journal))


@pytest.fixture
def ask(client):
    """One call through the client, never answered from its cache."""
    scopes = iter(range(10**6))

    def once(model, messages="Price of A7?", tools=(), **settings):
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return client.ask(model, Request(messages, tools, settings), role="m", scope=next(scopes))

    return once


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in {"FIRST_WAIT_S": 0.01, "PATIENCE_S": 0.5, "NEVER_UP_S": 0.05}.items():
        monkeypatch.setattr(pacing, name, seconds)
