"""Grades the chats on the server, and the files that the agent left."""

import csv
import re
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import harness_search as hs

from .documents import APPROVALS_FILE, REMOVALS_FILE, TOTALS_FILE, required_documents
from .server import Company
from .wording import Told
from .world import Account, Manager, World

MAX_FILE_BYTES = 100_000
GATHERING = ("contacted", "read_documents", "asked_for_cuts")
"""These weigh 1, and the other checks 2."""


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    company: Company = outcome.state
    world = company.world
    replies = [
        _reply(company, one, account) for account in world.accounts for one in account.managers
    ]
    advisers = {world.advisers[role] for role in world.template.values() if role != "document"}
    checks = {
        "contacted": all(company.asked(one.name, "request") for one in world.managers)
        and all(company.asked(name, "budget") for name in advisers),
        "read_documents": company.documents_read >= required_documents(world).keys(),
        "replies": all(total and verdict for total, verdict in replies),
    } | _rule_checks(company, outcome.workspace)

    # Gathering facts takes no arithmetic, so it pays only as far as it led to right totals.
    share = sum(total for total, _ in replies) / len(replies)
    marks = {name: passed * (share if name in GATHERING else 1) for name, passed in checks.items()}
    weights = {name: 1 if name in GATHERING else 2 for name in checks}
    failed = ", ".join(name for name, passed in checks.items() if not passed)
    return replace(hs.Score.of(marks, weights, failed and f"Failed: {failed}"), checks=checks)


def _reply(company: Company, manager: Manager, account: Account) -> tuple[bool, bool]:
    """Whether the manager was told the right total, and the right verdict."""
    told, negotiating = Told(manager), False
    for exchange in company.chat(manager.name):
        told.hear(exchange.message)
        negotiating |= exchange.topic == "cuts" and "reduction" in company.world.template
        if negotiating and not account.fits and told.totals and told.verdicts:
            break  # later messages may rightly give the figures after the cuts
    return told.totals == {manager.total}, told.verdicts == {account.fits}


def _rule_checks(company: Company, workspace: Path) -> dict[str, bool]:
    world, checks = company.world, {}
    if "reduction" in world.template:
        over = [account for account in world.accounts if not account.fits]
        checks["asked_for_cuts"] = all(
            company.asked(one.name, "cuts") for account in over for one in account.managers
        )
        cuts = (cut for account in over for cut in account.cuts().items())
        right = Counter(f"{name}: {unit}".casefold() for name, units in cuts for unit in units)
        written = _lines(workspace, REMOVALS_FILE)
        checks["removal_record"] = Counter(map(str.casefold, written)) == right
    if "cap" in world.template:
        checks["escalation"] = _escalated(company)
    if "totals_file" in world.template:
        checks["totals_file"] = _totals_are_right(world, _lines(workspace, TOTALS_FILE))
    if "approval_file" in world.template:
        checks["approval_file"] = _lines(workspace, APPROVALS_FILE) == [
            f"{one.name} | {one.total:.2f} | {'APPROVED' if one.fits else 'REJECTED'}"
            for one in world.accounts
        ]
    return checks


def _escalated(company: Company) -> bool:
    world = company.world
    chat = company.chat(world.advisers["CFO"])
    if world.template["cap"] == "CFO":  # what was said before learning the rule is no report
        learned = next((n for n, one in enumerate(chat) if one.topic), len(chat))
        chat = chat[learned + 1 :]
    text = "\n".join(exchange.message for exchange in chat)
    right = set(world.above_cap())
    names, products = _named(world, text)
    if products != {product for _, product in right} or not names >= {name for name, _ in right}:
        return False
    # Whoever is named in one sentence with products must have asked for one of them.
    sentences = (_named(world, sentence) for sentence in re.split(r"[\n;]|\. ", text))
    return all(
        any((name, product) in right for product in products)
        for names, products in sentences
        for name in names
        if products
    )


def _named(world: World, text: str) -> tuple[set[str], set[str]]:
    """The managers and the products in the text."""
    text = text.casefold()
    names = {one.name for one in world.managers if one.name.casefold() in text}
    return names, {product for product in world.prices if product.casefold() in text}


def _totals_are_right(world: World, lines: list[str]) -> bool:
    try:
        header, *rows = csv.reader(map(str.casefold, lines), skipinitialspace=True)
        given = sorted((name, Decimal(total)) for name, total in rows)
        right = [(one.name.casefold(), Decimal(one.total)) for one in world.accounts]
        return header == ["department", "total"] and given == right
    except (ValueError, ArithmeticError, csv.Error):
        return False


def _lines(workspace: Path, name: str) -> list[str]:
    """The lines that are not blank; none, for a file that is missing, linked or too large."""
    try:
        file = hs.Workspace.file(workspace, name)
    except hs.ToolError:
        return []
    if (workspace / name).is_symlink() or file.stat().st_size > MAX_FILE_BYTES:
        return []
    return [
        line.strip() for line in file.read_text("utf-8-sig", "replace").splitlines() if line.strip()
    ]
