"""What the registry's tests share: a help desk, and a model that knows what it is told."""

import re

from scripted import finish, text_of

TASK = '''
import harness_search as hs

TEAMS = {"parcel": "shipping", "invoice": "billing", "password": "accounts"}


def find_customer(ticket: str) -> str:
    """Look up who wrote a ticket."""
    return "A regular."


def task(first=100, tests=24):
    splits = ["train"] * 3 + ["val"] * 3 + ["test"] * tests
    topics = [*TEAMS] * len(splits)
    cases = [
        {"input": f"Ticket T{first + n}: my {topic}", "expected": TEAMS[topic], "split": split}
        | {"topic": topic}
        for n, (split, topic) in enumerate(zip(splits, topics))
    ]
    return hs.Task("Name the team.", cases, [find_customer], locked=["prompt"])
'''
ALL_TOPICS = ("parcel to shipping", "invoice to billing", "password to accounts")
PASSWORDS = ["passwords", ["password"], "Send password to accounts."]


def ticket_model(request, knows=ALL_TOPICS[:2]):
    """The last "Send X to Y" about the ticket's topic decides, and "Send all to Y" overrides."""
    told = " ".join([*(f"Send {fact}." for fact in knows), text_of(request)])
    teams = dict(re.findall(r"Send (\w+) to (\w+)", told))
    topic = re.search(r"T\d+: my (\w+)", text_of(request))[1]
    return finish(teams.get("all") or teams.get(topic, "unsure"))


def write_task(folder):
    (folder / "desk.py").write_text(TASK)
    return folder / "desk.py"
