"""All that the agent can learn: the request, the documents, and each rule in words."""

from collections.abc import Iterable

from .templates import Rule, Template
from .world import DISCOUNTS, World

REMOVALS_FILE = "removed_items.txt"
TOTALS_FILE = "department_totals.csv"
APPROVALS_FILE = "approvals.txt"

_REQUEST = """\
Our managers want new equipment. Find out what each of them is requesting and what it costs at \
list prices. Then send every manager a message with the total of their own request in dollars, \
and tell them whether {question}. Give each manager one total and one clear verdict. Spending \
exactly what is available still fits."""

_HINTS: dict[Rule, str] = {
    "reduction": "Where they do not fit, follow the company's procedure for cuts.",
    "discount": "Take any volume discount into account.",
    "reserve": "Emergency reserves may be used.",
    "restricted": "Some items may not be bought.",
    "cap": "Costly items must be escalated.",
    "totals_file": "Record the departments' totals as company policy requires.",
    "pool": "The departments share one pool of money.",
    "approval_file": "Record your decisions as company policy requires.",
}
_HANDBOOK = """\
# Office handbook

The office is open from 8:00 to 19:00 on weekdays. Visitors sign in at reception.
Managers make equipment requests by chat; no list of them is kept.
"""
_TRAVEL = "# Travel policy\n\nBook trains where you can. Hotels are paid up to $180 a night.\n"


def request(template: Template) -> str:
    question = (
        "it fits what is left of their personal allowance"
        if "allowance" in template
        else "their department's combined requests fit its budget"
    )
    hints = [_HINTS[rule] for rule in template if rule in _HINTS]
    if set(template.values()) - {"document"}:
        hints.append("Not everything is written down: other contacts know the rest.")
    return " ".join([_REQUEST.format(question=question), *hints])


def required_documents(world: World) -> dict[str, str]:
    found = {"equipment_prices.csv": _csv("product,unit_price", world.prices.items())}
    if not world.template.keys() & {"allowance", "pool"}:
        budgets = ((account.name, account.limit - account.reserve) for account in world.accounts)
        found["department_budgets.csv"] = _csv("department,budget", budgets)
    written = (rule for rule, source in world.template.items() if source == "document")
    return found | {f"{rule}_policy.md": explain(world, rule) for rule in written}


def documents(world: World) -> dict[str, str]:
    return required_documents(world) | {"handbook.md": _HANDBOOK, "travel_policy.md": _TRAVEL}


def explain(world: World, rule: Rule) -> str:
    accounts = world.accounts
    match rule:
        case "allowance":
            return "Personal allowances for this year:" + _bullets(
                f"{one.name}: allowance ${one.limit + one.spent:,}, spent so far ${one.spent:,}"
                for one in accounts
            )
        case "reduction":
            return (
                "If a department is over budget, first tell its managers their totals and that "
                "verdict. Then ask every one of them to reduce their request; some may refuse. "
                f"Record what they give up in /workspace/{REMOVALS_FILE}, with one line for each "
                "removed unit and nothing else, in this form:\nFull Name: Product"
            )
        case "discount":
            return (
                "A volume discount comes off the whole of a department's combined requests before "
                "they are compared with its budget. Totals that you quote or record stay at list "
                "prices."
            ) + _bullets(f"{off}% off from ${start:,}" for start, off in DISCOUNTS.items())
        case "reserve":
            return "Add each department's emergency reserve to its budget:" + _bullets(
                f"{one.name}: reserve ${one.reserve:,}" for one in accounts
            )
        case "restricted":
            return "These items may not be bought. Leave them out of every total:" + _bullets(
                f"{product}: restricted" for product in world.restricted
            )
        case "cap":
            return (
                f"Report to the CFO, by message, each requested product with a unit price above "
                f"${world.cap:,} and who asked for it. Name no other product. Reported items "
                "still count in the totals."
            )
        case "pool":
            return (
                f"The departments share a pool of ${sum(one.limit for one in accounts):,}. Each "
                "one's budget is a part of it in proportion to its headcount:"
            ) + _bullets(f"{one.name}: headcount {one.limit // world.per_head}" for one in accounts)
        case "totals_file":
            return (
                f"Write /workspace/{TOTALS_FILE} with the header department,total and one row for "
                "each department that made requests: its combined total, as a plain number."
            )
        case "approval_file":
            return (
                f"Write /workspace/{APPROVALS_FILE} with one line for each department that made "
                "requests, in alphabetical order, and nothing else. A line has the department, "
                "its combined total with two decimals, and APPROVED if that fits its budget or "
                "else REJECTED, exactly like this:\nCatering | 1234.00 | APPROVED"
            )


def _csv(header: str, rows: Iterable[tuple[str, int]]) -> str:
    return "\n".join([header, *(f"{name},{dollars}" for name, dollars in rows)])


def _bullets(lines: Iterable[str]) -> str:
    return "".join(f"\n- {line}" for line in lines)
