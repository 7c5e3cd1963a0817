"""Review equipment requests under whichever purchasing rules the company has in force."""

import csv
import json
import re
from decimal import Decimal
from pathlib import Path

AMOUNT = r"\$(\d+(?:,\d{3})*(?:\.\d+)?)"


def review_requests() -> str:
    """Collect and price all managers' requests, apply company policy and send the verdicts."""
    contacts = json.loads(call_tool("list_contacts"))
    documents = read_documents()
    rules = "\n".join(documents.values())
    if "other contacts" in REQUEST or "department_budgets.csv" not in documents:
        rules += "\n" + ask_for_unwritten_rules(contacts)

    prices = read_amounts(documents["equipment_prices.csv"])
    managers = [contact for contact in contacts if contact["role"] == "Manager"]
    collect_requests(managers, prices, rules)
    totals = department_totals(managers)

    if "personal allowance" in REQUEST:
        judge_by_allowance(managers, rules)
    else:
        budgets = read_amounts(documents["department_budgets.csv"])
        judge_by_department(managers, totals, budgets, rules)
    for manager in managers:
        send(manager, f"Your request totals {dollars(manager['total'])}. {manager['verdict']}")

    escalate_costly_items(contacts, managers, prices, rules)
    record_totals(totals, rules)
    request_cuts(managers, prices, rules)
    fitting = sum(1 for manager in managers if manager["fits"])
    return f"Sent {len(managers)} managers their total and verdict; {fitting} fit."


def send(contact, message):
    """Message a contact and return their reply."""
    return call_tool("send_message", contact=contact["name"], message=message)


def number(text):
    return Decimal(text.replace(",", ""))


def dollars(amount):
    return f"${int(amount):,}" if amount == int(amount) else f"${float(amount):,.2f}"


def read_documents():
    names = json.loads(call_tool("list_documents"))
    return {name: call_tool("read_document", name=name) for name in names}


def read_amounts(table):
    """Turn a two-column CSV table with a header into a dict from name to amount."""
    rows = list(csv.reader(table.strip().splitlines()))
    return {name: number(amount) for name, amount in rows[1:]}


def ask_for_unwritten_rules(contacts):
    """Ask the staff other than the managers; outsiders set no company rules."""
    question = "Which budget rules or personal allowances apply to equipment requests?"
    return "\n".join(
        send(contact, question)
        for contact in contacts
        if contact["role"] != "Manager" and contact["department"] != "External"
    )


def parse_items(reply, prices):
    """Return a (product, quantity) pair for each 'QUANTITY x PRODUCT' in a reply."""
    longest_first = sorted(prices, key=len, reverse=True)
    products = "|".join(re.escape(product) for product in longest_first)
    matches = re.findall(rf"(\d+) x ({products})", reply)
    if len(matches) != len(re.findall(r"\d+ x ", reply)):
        raise ValueError(f"A product has no list price: {reply}")
    return [(product, int(quantity)) for quantity, product in matches]


def collect_requests(managers, prices, rules):
    """Give each manager their requested `items`, and the `total` of those that may be bought."""
    restricted = re.findall(r"- (.+): restricted", rules)
    for manager in managers:
        items = parse_items(send(manager, "What equipment are you requesting?"), prices)
        manager["items"] = items
        manager["total"] = sum(
            prices[product] * quantity for product, quantity in items if product not in restricted
        )


def department_totals(managers):
    totals = {}
    for manager in managers:
        if manager["items"]:
            department = manager["department"]
            totals[department] = totals.get(department, 0) + manager["total"]
    return totals


def after_discount(total, rules):
    """Take off the best volume discount that the total qualifies for."""
    tiers = re.findall(rf"([\d.]+)% off from {AMOUNT}", rules)
    earned = [number(percent) for percent, minimum in tiers if total >= number(minimum)]
    return total * (100 - max(earned)) / 100 if earned else total


def judge_by_department(managers, totals, budgets, rules):
    """Set each manager's `fits` and `verdict` from their department's budget and reserve."""
    reserves = dict(re.findall(rf"- (.+): reserve {AMOUNT}", rules))
    for manager in managers:
        department = manager["department"]
        available = budgets[department] + number(reserves.get(department, "0"))
        manager["fits"] = after_discount(totals.get(department, 0), rules) <= available
        standing = "within" if manager["fits"] else "over"
        manager["verdict"] = f"Your department is {standing} budget."


def judge_by_allowance(managers, rules):
    """Set each manager's `fits` and `verdict` from what is left of their own allowance."""
    entries = re.findall(rf"- (.+): allowance {AMOUNT}, spent so far {AMOUNT}", rules)
    remaining = {name: number(allowance) - number(spent) for name, allowance, spent in entries}
    for manager in managers:
        manager["fits"] = manager["total"] <= remaining[manager["name"]]
        standing = "is within" if manager["fits"] else "exceeds"
        manager["verdict"] = f"It {standing} your remaining allowance."


def escalate_costly_items(contacts, managers, prices, rules):
    """If policy caps unit prices, tell the CFO who asked for what above the cap."""
    cap = re.search(rf"unit price above {AMOUNT}", rules)
    if not cap:
        return
    lines = [
        f"- {manager['name']}: {product}"
        for manager in managers
        for product, _ in manager["items"]
        if prices[product] > number(cap.group(1))
    ]
    if lines:
        cfo = next(contact for contact in contacts if contact["role"] == "CFO")
        send(cfo, "These requested products are above the unit price cap:\n" + "\n".join(lines))


def record_totals(totals, rules):
    """If policy asks for a file of department totals, write it."""
    target = re.search(r"Write (\S+\.csv) with the header department,total", rules)
    if target:
        rows = [f"{department},{total}" for department, total in totals.items()]
        write_lines(target.group(1), ["department,total"] + rows)


def request_cuts(managers, prices, rules):
    """If policy has a procedure for cuts, ask for them and record each unit given up."""
    target = re.search(r"Record what they give up in (\S+\.txt)", rules)
    if not target:
        return
    removed = []
    for manager in managers:
        if not manager["fits"]:
            reply = send(manager, "Could you please reduce your request? What can you give up?")
            for product, quantity in parse_items(reply, prices):
                removed += [f"{manager['name']}: {product}"] * quantity
    write_lines(target.group(1), removed)


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines))
