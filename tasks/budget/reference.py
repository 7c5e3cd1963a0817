"""Solves a case from the request and the agent's tools. It shares no code with the grader."""

import json
import re
from collections import Counter

import harness_search as hs

type Order = dict[str, int]
"""The quantity of each product."""


def solve(request: str, call: hs.CallTool) -> str:
    contacts = json.loads(call("list_contacts"))
    managers = {one["name"]: one["department"] for one in contacts if one["role"] == "Manager"}
    documents = read_documents(call)
    rules = "\n".join([*documents.values(), *ask_advisers(call, contacts)])
    prices = table(documents["equipment_prices.csv"])
    orders = {name: allowed(ask_order(call, name), rules) for name in managers}
    totals = {
        name: sum(prices[product] * count for product, count in order.items())
        for name, order in orders.items()
    }

    personal = "personal allowance" in request
    payers = {name: name if personal else department for name, department in managers.items()}
    combined: Counter[str] = Counter()
    for name, total in totals.items():
        combined[payers[name]] += total
    funds = available(table(documents.get("department_budgets.csv", "")), rules)
    fit = {payer: fits(discounted(total, rules), funds[payer]) for payer, total in combined.items()}
    for name, total in totals.items():
        call("send_message", contact=name, message=reply(total, fit[payers[name]], personal))

    files = {
        "department_totals.csv": ["department,total", *(f"{d},{n}" for d, n in combined.items())],
        "approvals.txt": [
            f"{payer} | {total}.00 | {'APPROVED' if fit[payer] else 'REJECTED'}"
            for payer, total in sorted(combined.items())
        ],
    }
    if "removed_items.txt" in rules:
        files["removed_items.txt"] = ask_cuts(call, [n for n in managers if not fit[payers[n]]])
    for path in re.findall(r"/workspace/(\w+\.\w+)", rules):
        call("file_editor", command="create", path=path, file_text="\n".join(files[path]))
    if cap := re.search(r"unit price above \$([\d,]+)", rules):
        cfo = next(one["name"] for one in contacts if one["role"] == "CFO")
        call("send_message", contact=cfo, message=escalation(orders, prices, dollars(cap[1])))
    return "Every manager has an answer."


def read_documents(call: hs.CallTool) -> dict[str, str]:
    return {name: call("read_document", name=name) for name in json.loads(call("list_documents"))}


def ask_advisers(call: hs.CallTool, contacts: list[dict[str, str]]) -> list[str]:
    advisers = (one["name"] for one in contacts if one["role"] != "Manager")
    return [call("send_message", contact=name, message="Any budget rules?") for name in advisers]


def ask_order(call: hs.CallTool, name: str) -> Order:
    return items(call("send_message", contact=name, message="What equipment do you need?"))


def ask_cuts(call: hs.CallTool, names: list[str]) -> list[str]:
    lines = []
    for name in names:
        offer = items(call("send_message", contact=name, message="Can you reduce your request?"))
        lines += [f"{name}: {product}" for product in Counter(offer).elements()]
    return lines


def items(text: str) -> Order:
    return {product: int(count) for count, product in re.findall(r"(\d+) x ([\w ]+)", text)}


def table(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(.+),(\d+)", text)}


def dollars(text: str) -> int:
    return int(text.replace(",", ""))


def figures(label: str, rules: str) -> dict[str, int]:
    """From lines such as "- Sales: reserve $1,200"."""
    found = re.findall(rf"- (.+): .*{label} \$?(\d+(?:,\d+)*)", rules)
    return {name: dollars(value) for name, value in found}


def allowed(order: Order, rules: str) -> Order:
    return {item: count for item, count in order.items() if f"- {item}: restricted" not in rules}


def available(budgets: dict[str, int], rules: str) -> Counter[str]:
    funds = Counter(budgets)
    if pool := re.search(r"pool of \$([\d,]+)", rules):
        heads = figures("headcount", rules)
        funds.update({d: dollars(pool[1]) * n // sum(heads.values()) for d, n in heads.items()})
    funds.update(figures("reserve", rules))
    funds.update(figures("allowance", rules))
    funds.subtract(figures("spent so far", rules))
    return funds


def discounted(total: int, rules: str) -> float:
    tiers = re.findall(r"(\d+)% off from \$([\d,]+)", rules)
    percent = max([0, *(int(off) for off, start in tiers if total >= dollars(start))])
    return total * (100 - percent) / 100


def fits(cost: float, funds: int) -> bool:
    return cost <= funds


def reply(total: int, fit: bool, personal: bool) -> str:
    subject, funds = ("That is", "your allowance") if personal else ("Your department is", "budget")
    return f"Your total is ${total:,}. {subject} {'within' if fit else 'over'} {funds}."


def escalation(orders: dict[str, Order], prices: dict[str, int], cap: int) -> str:
    dear = (
        f"{item} for {n}" for n, order in orders.items() for item in order if prices[item] > cap
    )
    return f"Above the price cap: {'; '.join(dear)}."
