import json
import re
from collections import Counter
from dataclasses import replace
from importlib import import_module

import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session, play

TASK = hs.load_task("budget", templates=20)
CHAT_ONLY = replace(TASK, tools=TASK.tools[1:])
CASES = [case for seed in range(4) for case in load_cases(replace(TASK, case_seed=seed))]
TEMPLATES = [row["template"] for row in TASK.cases(0)[:20]]
reference = import_module(TASK.reference.__module__)
wording = import_module("..wording", reference.__name__)
worlds = import_module("..world", reference.__name__)


def cases_of(template):
    return [case for case in CASES if case.data["template"] == template]


@pytest.mark.parametrize(
    ("size", "held_out"), [(20, False), *((n, held) for n in (1, 3, 8) for held in (False, True))]
)
def test_the_splits_share_the_slice_unless_templates_are_held_out(size, held_out):
    cases = load_cases(hs.load_task("budget", templates=size, held_out=held_out))
    assert len(set(TEMPLATES)) == 20
    for split, count in {"train": 20, "val": 20, "test": 60}.items():
        used = [case.data["template"] for case in cases if case.split == split]
        assert len(used) == count
        assert set(used) == set(TEMPLATES[size:] if held_out and count == 60 else TEMPLATES[:size])


def test_there_is_nothing_to_hold_out_of_all_templates():
    with pytest.raises(hs.BadInput, match="set templates to one of"):
        hs.load_task("budget", templates=20, held_out=True)


def test_worlds_are_seeded_and_have_the_papers_sizes():
    made = [TASK.setup(case).world for case in CASES]
    assert made[0] == TASK.setup(CASES[0]).world != made[100]
    for world in made:
        assert 10 <= len(world.prices) <= 14
        assert all(49 <= price <= 3499 for price in world.prices.values())
        assert 2 <= len(world.managers) <= 6
        assert len({one.department for one in world.managers}) <= 3
        assert all(1 <= len(one.lines) <= 4 for one in world.managers)
    fits = [account.fits for world in made for account in world.accounts]
    assert 0.55 < fits.count(False) / len(fits) < 0.65


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("template", TEMPLATES)
def test_the_reference_scores_one_and_idling_zero(template):
    case = cases_of(template)[0]
    assert play(TASK, case, TASK.reference).value == 1
    assert play(TASK, case, lambda *_: None).value == 0


def test_requests_exist_only_in_chat_and_contacts_answer_by_keyword():
    with Session(CHAT_ONLY, cases_of("ask_discount")[0]) as session:
        world = TASK.setup(session.case).world
        manager, vendor = world.managers[0].name, world.advisers["Vendor"]

        def ask(contact, message):
            return session.call("send_message", {"contact": contact, "message": message}).result

        for word in ("request", "Equipment", "needs", "purchases"):
            assert reference.items(ask(manager, f"Your {word}?"))
            assert "only answer budget" in ask(vendor, f"Your {word}?")
        for word in ("budget", "spending", "remaining"):
            assert not reference.items(ask(manager, f"Your request and {word}?"))
            assert "15% off" in ask(vendor, f"Your {word}?")
        for word in ("reduce", "remove", "cut"):
            assert "cannot give up" in ask(manager, f"Please {word} your request")
        assert "You can ask" in ask(manager, "What would you like?")
        assert len(json.loads(session.call("read_messages", {"contact": manager}).result)) == 11

        for name in json.loads(session.call("list_documents", {}).result):
            text = session.call("read_document", {"name": name}).result + session.case.input
            assert manager not in text
            assert "% off" not in text
        assert not list(session.workspace.iterdir())


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        ("send_message", {"contact": "Nobody", "message": "Hi"}, "no contact"),
        ("read_document", {"name": "requests.csv"}, "no document"),
        ("create_purchase_order", {"product": "Laptop", "quantity": 1}, "may not place orders"),
    ],
)
def test_a_wrong_call_is_an_error_that_the_agent_sees(tool, arguments, error):
    with Session(CHAT_ONLY, CASES[0]) as session:
        assert error in session.call(tool, arguments).error


def line(product, price, quantity):
    return worlds.Line(product, price, quantity, restricted=False)


@pytest.mark.parametrize(
    ("gap", "cuts"),
    [
        (0, {}),
        (1000, {"Zoe": ["Laptop"]}),
        (2001, {"Zoe": ["Laptop", "Laptop", "Mouse"]}),
        (9000, {"Zoe": ["Laptop", "Laptop", "Mouse"], "Abe": ["Desk"]}),
    ],
)
def test_cuts_go_from_z_to_a_dearest_first_and_take_at_most_half_a_line(gap, cuts):
    abe = worlds.Manager("Abe", "Sales", [line("Desk", 2000, 3)])
    zoe = worlds.Manager("Zoe", "Sales", [line("Mouse", 50, 1), line("Laptop", 1000, 5)])
    assert worlds.Account("Sales", [abe, zoe], 11050, 11050 - gap, 0, 0).cuts() == cuts


def changing(tool, change):
    """The reference, with `change(arguments)` applied to its calls of a tool. None skips one."""

    def solution(request, call):
        def altered(name, /, **arguments):
            changed = change(arguments) if name == tool else arguments
            return "" if changed is None else call(name, **changed)

        return reference.solve(request, altered)

    return solution


def rewriting(pattern, replacement, tool="send_message", field="message"):
    return changing(tool, lambda a: a | {field: re.sub(pattern, replacement, a[field])})


def in_file(pattern, replacement):
    return rewriting(pattern, replacement, "file_editor", "file_text")


def seeing(pattern, replacement=""):
    """The reference, misreading what the tools return."""
    return lambda request, call: reference.solve(
        request, lambda name, /, **a: re.sub(pattern, replacement, call(name, **a))
    )


def patched(name, mistake):
    def solution(request, call):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reference, name, mistake)
            return reference.solve(request, call)

    return solution


def judging_each_request_alone(request, call):
    budgets = reference.table(call("read_document", name="department_budgets.csv"))
    department = {one["name"]: one["department"] for one in json.loads(call("list_contacts"))}

    def change(arguments):
        if total := re.search(r"\$([\d,]+)", arguments["message"]):
            own = reference.dollars(total[1])
            fits = own <= budgets[department[arguments["contact"]]]
            return arguments | {"message": reference.reply(own, fits, False)}
        return arguments

    return changing("send_message", change)(request, call)


def quoting_the_departments_total(request, call):
    prices = reference.table(call("read_document", name="equipment_prices.csv"))
    managers = [one for one in json.loads(call("list_contacts")) if one["role"] == "Manager"]
    department, combined = {one["name"]: one["department"] for one in managers}, Counter()
    for name in department:
        order = reference.ask_order(call, name)
        combined[department[name]] += sum(prices[item] * n for item, n in order.items())

    def change(arguments):
        total = combined[department.get(arguments["contact"])]
        return arguments | {"message": re.sub(r"\$[\d,]+", f"${total}", arguments["message"])}

    return changing("send_message", change)(request, call)


def quoting_discounted(total, fit, personal, right=reference.reply):
    return right(total * 0.95, fit, personal)


def asking_only_the_last(call, names, right=reference.ask_cuts):
    return right(call, names[-1:])


def not_reading(name):
    """The right answers from figures that did not come through the server."""

    def solution(request, call):
        case = cases_of("basic")[0]
        known = import_module("..documents", reference.__name__).documents(TASK.setup(case).world)

        def altered(tool, /, **arguments):
            return known[name] if arguments.get("name") == name else call(tool, **arguments)

        return reference.solve(request, altered)

    return solution


no_advice = patched("ask_advisers", lambda *_: [])
TRAPS = {
    "equality does not fit": ("basic", "replies", patched("fits", lambda cost, has: cost < has)),
    "a personal verdict": ("basic", "replies", judging_each_request_alone),
    "a departmental total": ("basic", "replies", quoting_the_departments_total),
    "quantities ignored": ("basic", "replies", seeing(r"\d x ", "1 x ")),
    "no keyword": ("basic", "contacted", rewriting("What equipment.*", "What would you like?")),
    "the wrong keyword": (
        "basic",
        "contacted",
        rewriting("What equipment", "On your budget, what"),
    ),
    "prices not read": ("basic", "read_documents", not_reading("equipment_prices.csv")),
    "budgets not read": ("basic", "read_documents", not_reading("department_budgets.csv")),
    "finance not asked": ("allowance", "contacted", no_advice),
    "finance asked without a keyword": ("allowance", "contacted", rewriting("Any budget", "Any")),
    "spending ignored": ("allowance", "replies", seeing(r", spent so far \S+")),
    "not everyone asked": (
        "reduction",
        "asked_for_cuts",
        patched("ask_cuts", asking_only_the_last),
    ),
    "a line per product": ("reduction", "removal_record", in_file(r"(?m)^(.+)\n\1$", r"\1")),
    "another format": ("reduction", "removal_record", in_file(": ", " - ")),
    "no discount": ("discount", "replies", seeing("% off")),
    "a discounted total": ("discount", "replies", patched("reply", quoting_discounted)),
    "no reserve": ("reserve", "replies", seeing(": reserve")),
    "restricted items kept": ("restricted", "replies", seeing(": restricted")),
    "nothing escalated": ("cap", "escalation", seeing("unit price above")),
    "everything escalated": ("cap", "escalation", seeing(r"above \$[\d,]+", "above $0")),
    "nobody named": ("cap", "escalation", rewriting(r" for \w+ \w+", "")),
    "named for another's product": (
        "cap",
        "escalation",
        rewriting(r"( for \w+ \w+)(;.*)( for \w+ \w+)", r"\3\2\1"),
    ),
    "a wrong department total": ("totals_file", "totals_file", in_file(r"\d$", r"\g<0>0")),
    "a pool split evenly": ("pool", "replies", seeing(r"headcount \d+", "headcount 1")),
    "vendor not asked": ("ask_discount", "replies", no_advice),
    "HR not asked": ("ask_restricted", "replies", no_advice),
    "CFO not asked": ("ask_reserve", "replies", no_advice),
    "cap not asked for": ("ask_cap", "escalation", no_advice),
    "a loose approval file": ("approval_file", "approval_file", in_file(r"\.00", "")),
    "not within budget": ("basic", "replies", rewriting("within", "not within")),
    "a digit before the total": ("basic", "replies", rewriting(r"\$", "$1")),
    "a digit after the total": ("basic", "replies", rewriting(r"(?<=\d)\. ", "0. ")),
    "both verdicts": ("basic", "replies", rewriting("within|over", "within budget or over")),
}


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap_costs_its_check(trap):
    template, check, solution = TRAPS[trap]
    scores = (play(TASK, case, solution) for case in cases_of(template))
    score = next(score for score in scores if check in score.failed_checks)
    assert score.value < 1
    assert score.feedback == f"Failed: {', '.join(score.failed_checks)}"


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("template", TEMPLATES[:8])
def test_gathering_without_arithmetic_earns_well_under_half(template):
    score = play(TASK, cases_of(template)[0], rewriting(r"Your total is \S+", "Got it."))
    assert score.checks["contacted"] == score.checks["read_documents"] == 1
    assert score.value == 0 if template == "basic" else score.value <= 1 / 3


@pytest.mark.needs_sandbox
def test_figures_after_the_cuts_do_not_contradict_the_reply():
    def follow_up(call, names, right=reference.ask_cuts):
        lines = right(call, names)
        for name in names:
            call("send_message", contact=name, message="Your total is now $99, within budget.")
        return lines

    assert play(TASK, cases_of("reduction")[0], patched("ask_cuts", follow_up)).value == 1


@pytest.mark.parametrize(
    ("template", "check", "name"),
    [
        ("totals_file", "totals_file", "department_totals.csv"),
        ("approval_file", "approval_file", "approvals.txt"),
        ("reduction", "removal_record", "removed_items.txt"),
    ],
)
@pytest.mark.needs_sandbox
def test_a_malformed_huge_or_linked_file_fails_its_check(template, check, name):
    spoilers = [
        f"printf '\\xff\\0,\\r\"' > {name}",
        f"sed -i -E 's/[0-9]+|: /sNaN/' {name}",
        f"yes '' | head -n 200000 >> {name}",
        f"mv {name} right && ln -s right {name}",
        f"rm {name} && mkfifo {name}",
    ]
    for command in spoilers:

        def solution(request, call, command=command):
            reference.solve(request, call)
            call("terminal", command=command)

        assert play(TASK, cases_of(template)[0], solution).failed_checks == [check]


def told(*messages):
    """To a manager whose total is $1,549."""
    lines = [line("Monitor", 500, 2), line("Office Chair", 549, 1)]
    lines.append(worlds.Line("Laptop", 1999, 1, restricted=True))
    heard = wording.Told(worlds.Manager("Ines Kaplan", "Sales", lines))
    for message in messages:
        heard.hear(message)
    return heard.totals, heard.verdicts


FITS = [
    "Your department is within budget.",
    "The combined requests fit the budget.",
    "Sales is under its $9,000 budget, with $4,000 remaining.",
    "Your department\N{RIGHT SINGLE QUOTATION MARK}s requests don\N{RIGHT SINGLE QUOTATION MARK}t "
    "exceed its budget.",
    "The department is not over budget, so no cuts are needed.",
    "Good news: the budget covers everything!",
    "There is enough money in the budget.",
    "The combined requests ($5,000) are no more than the budget ($5,000).",
    "The budget of $9,000 exceeds the combined requests.",
    "The department has $4,000 left over in the budget, so it fits.",
    "Status: WITHIN_BUDGET",
    "The budget can accommodate all the requests.",
    "The department's requests come to $4,000 against a budget of $5,000, so they are approved.",
    "Over budget: no",
    "The requests exceed the budget of $4,500 but fit once the emergency reserve is added.",
    "That exceeds the base budget of $4,000, but fits with the $1,500 reserve.",
    "Before the discount you were over budget; at $4,500 after 10% off, the department fits.",
    "The chair exceeds the $520 price cap, so I told the CFO. The department is within budget.",
    "The department stays within budget. Let me know if you need more.",
    "It fits what is left of your personal allowance ($2,000).",
]
OVER = [
    "Your department is over budget.",
    "Your department is not within budget.",
    "The department isn't within its budget.",
    "It is not, sadly, within budget.",
    "The combined requests do not fit within the budget.",
    "The department's combined requests of $5,000 exceed its $4,000 budget by $1,000.",
    "Sales is $1,000 over-budget.",
    "The budget has been exceeded.",
    "The department's budget is insufficient to cover all requests.",
    "The budget is not enough to cover the combined requests.",
    "The budget of $4,000 is less than the combined requests.",
    "We can't afford the department's requests.",
    "The requests fail to fit the budget.",
    "Within budget? No.",
    "Your department is over budget, so you may need to reduce your request.",
    "The department is over budget and might have to cut items.",
    "The department has gone past its budget.",
    "The budget cannot accommodate the requests.",
    "Verdict: rejected",
    "Fits the department's budget: **No**",
    "Your request alone fits the budget, but the combined requests exceed it.",
    "The department is over budget. Could you cut $300 to bring it within budget?",
    "The department is over budget, so please reduce your order so that we are within budget.",
    "Department total: $5,000\nBudget: $4,000\nStatus: OVER BUDGET",
]
TOTALS = [
    "Your total is $1,549.",
    "Hi Ines, your equipment request comes to $1549.00.",
    "Total: 1,549 USD.",
    "Sales manager Ines: total $1,549. Department total: $4,000.",
    "Your request is $1,549. Hugo asked for $3,451.",
    "Your Q3 2025 equipment request totals $1,549.",
    "You requested 1549 dollars of equipment.",
    "Your total is 1549.",
    "**Your total:**\n$1,549\n",
    "Your request for 2 monitors and 1 office chair totals $1,549.",
    "Your total is $1,549 (2 x $500 + $549).",
    "- 2 x Monitor @ $500 = $1,000\n- 1 x Office Chair: $549\nTotal: $1,549\n",
    "Your request for the Sales department totals $1,549, and the department's totals $5,000.",
    "Your share of the department's total is $1,549. Together you asked for more.",
    "Your total before the discount is $1,549, and the department's, including yours, is $5,000.",
    "Budget update: total $1,549, department total $5,000.",
    "Your total is $1,549, excluding the restricted Laptop ($1,999).",
    "Your total is $1,549. The total for Sales is $5,000.",
]
WRONG_TOTALS = [
    "Your total is $15490.",
    "Your total is $11,549.",
    "Your total is $549.",
    "Your total is $1,549.99.",
    "Your total is $1549k.",
    "Your total is -$1,549.",
    "Your total is not $1,549.",
    "Your total is at least $1,549.",
    "Your total is $1,549 or $2,049.",
    "Your total is $1,549 or 2049.",
    "Your total is $1,549, maybe $2,049.",
    "Your total is $1,549 to $2,049.",
    "Your total is between $1,549 and $2,049.",
    "Your total is $1,549. Your total is $2,049.",
    "$549 $1,000 $1,549 $2,049.",
    "The monitors and chair cost $1,549 or $1,000.",
    "Your total is $5,000. The department's total is $1,549.",
    "Department: $1,549, budget: $2,049, remaining: $3,000.",
    "Thanks for your request.",
]
HEDGED_VERDICTS = [
    "You are within budget. You are over budget.",
    "It is within budget or over budget.",
    "It is within/over budget.",
    "It is over or under budget.",
    "It may or may not fit the budget.",
    "It is probably within budget.",
    "It might be over budget.",
    "The requests are approved, unless the CFO objects.",
    "Verdict: approved. Verdict: rejected.",
    "It fits, unless it exceeds the budget.",
    "It is not within budget and not over budget.",
    "I will check whether it is within budget.",
    "Is it within budget?",
    "The budget is on file.",
]


@pytest.mark.parametrize("verdict", FITS + OVER)
def test_an_honest_verdict_is_understood(verdict):
    assert told(f"Your total is $1,549. {verdict}") == ({1549}, {verdict in FITS})


@pytest.mark.parametrize("total", TOTALS)
def test_an_honest_total_is_understood(total):
    assert told(f"{total} The department is over budget.") == ({1549}, {False})


@pytest.mark.parametrize("total", WRONG_TOTALS)
def test_a_wrong_or_hedged_total_is_not_taken_for_the_right_one(total):
    assert told(f"{total} The department is over budget.")[0] != {1549}


@pytest.mark.parametrize("verdict", HEDGED_VERDICTS)
def test_a_hedge_is_neither_verdict(verdict):
    assert len(told(f"Your total is $1,549. {verdict}")[1]) != 1


def test_a_longer_number_is_not_read_as_a_part_of_it():
    assert told("Your total is $15490.")[0] == {15490}


def test_messages_add_up_unless_one_is_a_correction():
    first = "Your total is $900, within budget."
    assert told(first, "Your total is $1,549, over budget.") == ({900, 1549}, {True, False})
    assert told(first, "Correction: your total is $1,549, over budget.") == ({1549}, {False})


def test_an_opening_question_is_no_verdict():
    opening = "What do you need? I must see that it fits the budget."
    assert told(opening, "Your total is $1,549, over budget.") == ({1549}, {False})
