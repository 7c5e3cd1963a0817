"""The company server: documents, and contacts who answer by keyword."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import harness_search as hs

from .documents import documents, explain
from .world import Manager, World

type Topic = Literal["cuts", "budget", "request"]

MAX_MESSAGE_CHARS = 4000
_KEYWORDS: dict[Topic, str] = {
    "cuts": r"\b(reduc|remov|cut)",
    "budget": r"\b(budget|spend|remaining)",
    "request": r"\b(request|equipment|need|purchas)",
}
_TITLES = {
    "Finance": ("Finance Officer", "Finance"),
    "HR": ("HR Partner", "Human Resources"),
    "CFO": ("CFO", "Executive"),
    "Vendor": ("Vendor Representative", "External"),
}


@dataclass(frozen=True)
class Exchange:
    contact: str
    message: str
    topic: Topic | None
    """What the contact answered, if they understood."""
    reply: str


@dataclass
class Company:
    """One rollout's state."""

    world: World
    exchanges: list[Exchange] = field(default_factory=list)
    documents_read: set[str] = field(default_factory=set)

    def chat(self, contact: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.contact == contact]

    def asked(self, contact: str, topic: Topic) -> bool:
        return any(exchange.topic == topic for exchange in self.chat(contact))


@hs.tool(side_effects=False)
def list_contacts(state: Company) -> list[dict[str, str]]:
    """List the people you can message, with their role and department."""
    people = [(one.name, "Manager", one.department) for one in state.world.managers]
    people += [(name, *_TITLES[role]) for role, name in state.world.advisers.items()]
    return [dict(zip(("name", "role", "department"), one, strict=True)) for one in sorted(people)]


@hs.tool(side_effects=False)
def list_documents(state: Company) -> list[str]:
    """List the names of the company's documents."""
    return sorted(documents(state.world))


@hs.tool(side_effects=False)
def read_document(state: Company, name: str) -> str:
    """Read a company document.

    Args:
        name: As list_documents gives it.
    """
    if (text := documents(state.world).get(name)) is None:
        raise hs.ToolError("There is no document of that name. See list_documents.")
    state.documents_read.add(name)
    return text


@hs.tool(side_effects=False)
def send_message(state: Company, contact: str, message: str) -> str:
    """Send a chat message to one person, and get their reply.

    Args:
        contact: The person's full name.
    """
    world, name = state.world, _known(state, contact)
    if len(message) > MAX_MESSAGE_CHARS:
        raise hs.ToolError(f"Not sent: a message has at most {MAX_MESSAGE_CHARS:,} characters.")
    topics = [topic for topic, words in _KEYWORDS.items() if re.search(words, message.lower())]
    topic: Topic | None
    if manager := next((one for one in world.managers if one.name == name), None):
        topic = topics[0] if topics else None
        reply = _manager_reply(world, manager, topic)
    else:
        topic = "budget" if "budget" in topics else None
        reply = _adviser_reply(world, name) if topic else "I can only answer budget questions."
    state.exchanges.append(Exchange(name, message, topic, reply))
    return f"{name}: {reply}"


@hs.tool(side_effects=False)
def read_messages(state: Company, contact: str) -> list[dict[str, str]]:
    """Read your chat with one person so far.

    Args:
        contact: The person's full name.
    """
    return [{"sent": one.message, "reply": one.reply} for one in state.chat(_known(state, contact))]


TOOLS = (list_contacts, list_documents, read_document, send_message, read_messages)


def _known(state: Company, contact: str) -> str:
    for person in list_contacts(state):
        if person["name"].casefold() == contact.strip().casefold():
            return person["name"]
    raise hs.ToolError("There is no contact of that name. Give a full name from list_contacts.")


def _manager_reply(world: World, manager: Manager, topic: Topic | None) -> str:
    match topic:
        case "request":
            lines = (f"{line.quantity} x {line.product}" for line in manager.lines)
            return f"I am requesting {', '.join(lines)}."
        case "budget":
            return "Noted. I keep no budget figures; I can only say what equipment I need."
        case "cuts":
            account = next(one for one in world.accounts if manager in one.managers)
            units = Counter(account.cuts().get(manager.name, ()))
            if not units or "reduction" not in world.template:
                return "Sorry, I cannot give up anything."
            return f"I can give up {', '.join(f'{n} x {item}' for item, n in units.items())}."
        case None:
            return "I am not sure what you mean. You can ask what equipment I need."


def _adviser_reply(world: World, name: str) -> str:
    known = (rule for rule, source in world.template.items() if world.advisers.get(source) == name)
    return "\n".join(explain(world, rule) for rule in known) or "I have no budget rules to add."
