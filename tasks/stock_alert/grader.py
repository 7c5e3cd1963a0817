"""All or nothing, from what the sheet and the mailbox hold at the end."""

import re
from email.utils import getaddresses

import harness_search as hs

from .world import COLUMNS, SHEET, Email, Product, World

_SKU = re.compile(r"\b[A-Z]{3}-\d{5}\b")
_WHOLE = r"\b(?![.,]\d*[1-9]|,000)"
"""The number ends here: 5.0 is 5, but 5.5 and 5,000 are not."""
_BLANKS = {"", "-", "n/a", "na", "none", "null", "unknown", "not available"}


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    faults = _sheet_faults(outcome.state) | _mail_faults(outcome.state)
    feedback = "; ".join(
        f"failed '{check}' for {len(found)}, such as {found[0]}"
        for check, found in faults.items()
        if found
    )
    checks = {check: not found for check, found in faults.items()}
    return hs.Score(all(checks.values()), checks, feedback)


def _sheet_faults(world: World) -> dict[str, list[str]]:
    low = {product.sku: product for product in world.products if product.low}
    padded = (row + [""] * len(COLUMNS) for row in world.alerts.sheets[SHEET])
    cells = [[cell.strip() for cell in row[: len(COLUMNS)]] for row in padded]
    filled = [row for row in cells if any(row)]
    rows = [row for row in filled if row != COLUMNS]
    listed = [(row, low[row[2]]) for row in rows if row[2] in low]
    return {
        "sheet lists every low product": sorted(low.keys() - {row[2] for row in rows}),
        "sheet lists nothing else": [str(row[:3]) for row in rows if row[2] not in low],
        "sheet keeps its header": [] if filled[:1] == [COLUMNS] else ["the first row"],
        "sheet values are right": [p.sku for row, p in listed if not _states(row, p)],
        "no invented supplier details": [p.sku for row, p in listed if _invents(row, p)],
    }


def _states(row: list[str], product: Product) -> bool:
    numbers = [cell.removesuffix(".0") for cell in (row[0], row[3], row[4])]
    right = [str(number) for number in (product.id, product.stock, product.threshold)]
    return [row[1], row[5]] == [product.name, product.supplier.name] and numbers == right


def _invents(row: list[str], product: Product) -> bool:
    true = (product.supplier.id, product.supplier.contact)
    pairs = zip(row[6:], true, strict=True)
    return any(cell != value and cell.casefold() not in _BLANKS for cell, value in pairs)


def _mail_faults(world: World) -> dict[str, list[str]]:
    low = {product.sku: product for product in world.products if product.low}
    normal = {product.sku for product in world.products} - low.keys()
    alerts: dict[str, list[Email]] = {}
    mentioned: set[str] = set()
    for email in world.sent:
        skus = set(_SKU.findall(f"{email.subject}\n{email.body}"))
        mentioned |= skus
        recipients = {address.lower() for _, address in getaddresses([email.to])}
        if len(skus) == 1 and recipients == {world.manager}:
            alerts.setdefault(skus.pop(), []).append(email)
    return {
        "manager has an email for each low product": sorted(low.keys() - alerts.keys()),
        "no email about a normal product": sorted(mentioned & normal),
        "emails follow the template": [
            sku
            for sku, emails in alerts.items()
            if sku in low and not any(_follows(email, low[sku], world) for email in emails)
        ],
    }


def _follows(email: Email, product: Product, world: World) -> bool:
    wanted = (
        r"dear purchasing manager",
        rf"current stock\W+{product.stock}{_WHOLE}",
        rf"safety threshold\W+{product.threshold}{_WHOLE}",
        *map(re.escape, (product.name, product.supplier.name, world.alerts.url)),
    )
    return (
        "stock alert" in email.subject.casefold()
        and all(re.search(pattern, email.body, re.IGNORECASE) for pattern in wanted)
        and not re.search(r"\{\w+\}", email.subject + email.body)
    )
