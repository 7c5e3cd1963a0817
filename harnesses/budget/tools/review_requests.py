"""Review equipment requests under whichever purchasing rules the company has in force.

It hands over any case with a sentence, a document or a reply that it does not understand.
"""

import csv
import json
import re
from decimal import Decimal
from pathlib import Path

AMOUNT = r"\$(\d+(?:,\d{3})*(?:\.\d+)?)"

# `<...>` in a known text stands for one of these.
NAME = r"[^\W\d_]+(?:[ '-][^\W\d_]+){0,3}"
SLOTS = {
    "<amount>": AMOUNT,
    "<number>": r"\d+(?:\.\d+)?",
    "<clock>": r"\d{1,2}:\d\d",
    "<name>": NAME,
    "<file>": r"/workspace/\w+",
    "<items>": rf"\d+ x {NAME}(?:, \d+ x {NAME})*",
}
OPENING = (
    "Our managers want new equipment. Find out what each of them is requesting and what it costs "
    "at list prices. Then send every manager a message with the total of their own request in "
    "dollars, and tell them whether <test>. Give each manager one total and one clear verdict. "
    "Spending exactly what is available still fits."
)
BY_BUDGET = "their department's combined requests fit its budget"
BY_ALLOWANCE = "it fits what is left of their personal allowance"
UNWRITTEN = "Not everything is written down: other contacts know the rest."
# The sentences that may follow the opening, each with the document that sets out its rule.
RULE_SENTENCES = {
    "Costly items must be escalated.": "cap_policy.md",
    "Take any volume discount into account.": "discount_policy.md",
    "Where they do not fit, follow the company's procedure for cuts.": "reduction_policy.md",
    "Emergency reserves may be used.": "reserve_policy.md",
    "Some items may not be bought.": "restricted_policy.md",
    "Record the departments' totals as company policy requires.": "totals_file_policy.md",
}
FOR_DEPARTMENTS_ONLY = ["discount_policy.md", "reduction_policy.md", "reserve_policy.md"]
# The lines that each document may have. It must have the first.
DOCUMENT_LINES = {
    "equipment_prices.csv": ["product,unit_price", "<name>,<number>"],
    "department_budgets.csv": ["department,budget", "<name>,<number>"],
    "handbook.md": [
        "# Office handbook",
        "The office is open from <clock> to <clock> on weekdays. Visitors sign in at reception.",
        "Managers make equipment requests by chat; no list of them is kept.",
    ],
    "travel_policy.md": [
        "# Travel policy",
        "Book trains where you can. Hotels are paid up to <amount> a night.",
    ],
    "cap_policy.md": [
        "Report to the CFO, by message, each requested product with a unit price above <amount> "
        "and who asked for it. Name no other product. Reported items still count in the totals."
    ],
    "discount_policy.md": [
        "A volume discount comes off the whole of a department's combined requests before they are "
        "compared with its budget. Totals that you quote or record stay at list prices.",
        "- <number>% off from <amount>",
    ],
    "reduction_policy.md": [
        "If a department is over budget, first tell its managers their totals and that verdict. "
        "Then ask every one of them to reduce their request; some may refuse. Record what they "
        "give up in <file>.txt, with one line for each removed unit and nothing else, in this "
        "form:",
        "Full Name: Product",
    ],
    "reserve_policy.md": [
        "Add each department's emergency reserve to its budget:",
        "- <name>: reserve <amount>",
    ],
    "restricted_policy.md": [
        "These items may not be bought. Leave them out of every total:",
        "- <name>: restricted",
    ],
    "totals_file_policy.md": [
        "Write <file>.csv with the header department,total and one row for each department that "
        "made requests: its combined total, as a plain number."
    ],
}
RULE_REPLIES = [
    "<name>: I have no budget rules to add.",
    "<name>: Personal allowances for this year:",
    "- <name>: allowance <amount>, spent so far <amount>",
]
REQUEST_REPLIES = ["<name>: I am requesting <items>."]
CUT_REPLIES = ["<name>: I can give up <items>.", "<name>: Sorry, I cannot give up anything."]
ROLES = ["Manager", "CFO", "Finance Officer", "HR Partner", "Vendor Representative"]


def review_requests() -> str:
    """Collect and price all managers' requests, apply company policy and send the verdicts."""
    contacts = json.loads(call_tool("list_contacts"))
    documents = read_documents()
    check_documents(documents, documents_needed())
    check_contacts(contacts)
    rules = "\n".join(documents.values())
    if UNWRITTEN in REQUEST:
        rules += "\n" + ask_for_unwritten_rules(contacts)

    prices = read_amounts(documents["equipment_prices.csv"])
    managers = [contact for contact in contacts if contact["role"] == "Manager"]
    collect_requests(managers, prices, rules)
    totals = department_totals(managers)

    if BY_ALLOWANCE in REQUEST:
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


def documents_needed():
    """Return the documents that the request calls for, if each of its sentences is known."""
    by_allowance = BY_ALLOWANCE in REQUEST
    opening = OPENING.replace("<test>", BY_ALLOWANCE if by_allowance else BY_BUDGET)
    if not REQUEST.startswith(opening):
        hand_over("The request does not open with the usual review of equipment requests.")
    needed = ["equipment_prices.csv"] + ([] if by_allowance else ["department_budgets.csv"])
    rest = REQUEST[len(opening) :].replace(UNWRITTEN, "")
    for sentence, document in RULE_SENTENCES.items():
        if sentence in rest and not (by_allowance and document in FOR_DEPARTMENTS_ONLY):
            needed.append(document)
            rest = rest.replace(sentence, "")
    if rest.strip():
        hand_over(f"The request has a rule that the review does not know: {rest.strip()}")
    return needed


def check_documents(documents, needed):
    for name in needed:
        if name not in documents:
            hand_over(f"The document {name} is missing.")
    for name, text in documents.items():
        if name not in needed + ["handbook.md", "travel_policy.md"]:
            hand_over(f"The review does not know what to do with the document {name}.")
        elif not re.search(as_pattern(DOCUMENT_LINES[name][0]), text):
            hand_over(f"The document {name} lacks its usual opening.")
        else:
            check_lines(text, DOCUMENT_LINES[name], name)


def check_contacts(contacts):
    for contact in contacts:
        if sorted(contact) != ["department", "name", "role"] or contact["role"] not in ROLES:
            hand_over(f"The review does not know this kind of contact: {contact}")


def check_lines(text, forms, source):
    for line in [line.strip() for line in text.splitlines() if line.strip()]:
        if not any(re.fullmatch(as_pattern(form), line) for form in forms):
            hand_over(f"The review does not understand a line of {source}: {line}")


def as_pattern(form):
    return "".join(SLOTS.get(part, re.escape(part)) for part in re.split(r"(<\w+>)", form))


def unique(pairs, source):
    """Return the pairs as a dict, if no name has two values."""
    if len(dict(pairs)) != len(pairs):
        hand_over(f"A name is listed twice in {source}.")
    return dict(pairs)


def look_up(name, amounts, source):
    if name not in amounts:
        hand_over(f"{name} is not listed in {source}.")
    return amounts[name]


def send(contact, message):
    """Message a contact and return their reply."""
    return call_tool("send_message", contact=contact["name"], message=message)


def ask(contact, question, known_replies):
    reply = send(contact, question)
    check_lines(reply, known_replies, "a reply")
    return reply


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
    return unique([(name, number(amount)) for name, amount in rows[1:]], "a table")


def ask_for_unwritten_rules(contacts):
    """Ask the staff other than the managers; outsiders set no company rules."""
    question = "Which budget rules or personal allowances apply to equipment requests?"
    return "\n".join(
        ask(contact, question, RULE_REPLIES)
        for contact in contacts
        if contact["role"] != "Manager" and contact["department"] != "External"
    )


def parse_items(reply, prices):
    """Return a (product, quantity) pair for each 'QUANTITY x PRODUCT' in a reply."""
    matches = re.findall(rf"(\d+) x ({NAME})", reply)
    for _, product in matches:
        look_up(product, prices, "the price list")
    return [(product, int(quantity)) for quantity, product in matches]


def collect_requests(managers, prices, rules):
    """Give each manager their requested `items`, and the `total` of those that may be bought."""
    restricted = re.findall(r"- (.+): restricted", rules)
    for manager in managers:
        reply = ask(manager, "What equipment are you requesting?", REQUEST_REPLIES)
        items = parse_items(reply, prices)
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
    reserves = unique(re.findall(rf"- (.+): reserve {AMOUNT}", rules), "the reserves")
    for manager in managers:
        department = manager["department"]
        budget = look_up(department, budgets, "the budgets")
        available = budget + number(reserves.get(department, "0"))
        manager["fits"] = after_discount(totals.get(department, 0), rules) <= available
        standing = "within" if manager["fits"] else "over"
        manager["verdict"] = f"Your department is {standing} budget."


def judge_by_allowance(managers, rules):
    """Set each manager's `fits` and `verdict` from what is left of their own allowance."""
    entries = re.findall(rf"- (.+): allowance {AMOUNT}, spent so far {AMOUNT}", rules)
    left = [(name, number(allowance) - number(spent)) for name, allowance, spent in entries]
    remaining = unique(left, "the allowances")
    for manager in managers:
        manager["fits"] = manager["total"] <= look_up(manager["name"], remaining, "the allowances")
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
            question = "Could you please reduce your request? What can you give up?"
            reply = ask(manager, question, CUT_REPLIES)
            for product, quantity in parse_items(reply, prices):
                removed += [f"{manager['name']}: {product}"] * quantity
    write_lines(target.group(1), removed)


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines))
