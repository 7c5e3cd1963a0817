"""A tagger suggests a call's arguments, and a model's are held to the conversation."""

import json

import pytest
from grammars import accepts
from harness.solved import NAMES, PAY, assistant, calls, function, made, payments, user
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import call, finish, in_turn, last

import harness_search as hs
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.arguments import FittedArguments
from harness_search.harness.fitted_settings import Arguments
from harness_search.models.exchange import Request
from harness_search.models.wire import text_tools
from harness_search.models.wire.call_grammar import write_value
from harness_search.tools.toolset import ToolSpec

CITIES = ["北京", "上海", "广州", "深圳", "哈尔滨", "成都", "西安", "乌鲁木齐"]
SEND = [user("Send $1,300 to Zoe Park please")]
PAYMENTS = payments()


def spec(tool):
    return ToolSpec(description="", **tool["function"])


def suggest(steps, tool, messages):
    return FittedArguments.of(Bank(steps=steps), Arguments()).suggestion(spec(tool), messages)


def request_for(bank, tool, messages, **settings):
    held = FittedArguments.of(bank, Arguments(**settings)).held(spec(tool), messages)
    name = tool["function"]["name"]
    return Request(messages, [tool], {"tool_choice": "required"}, held={name: held})


def grammar_for(*arguments, **settings):
    return text_tools.encode(request_for(*arguments, **settings)).settings["extra_body"]["grammar"]


def confirmed(name, amount):
    return [user("Pay my friend"), assistant(f"Send ${amount:,} to {name}?"), user("Yes")]


def found(order):
    return [user("Cancel my order"), *made("find", json.dumps({"user": "U-1", "order": order}))]


@pytest.mark.parametrize(
    ("tool", "case", "solved", "new"),
    [
        (
            function("pay", to="string", amount="string"),
            lambda name, amount: (confirmed(name, amount), {"to": name, "amount": str(amount)}),
            [(name, 450 * n + 5) for n, name in enumerate(NAMES)],
            ("Zoe", 1300),
        ),
        (
            function("cancel", order="string"),
            lambda order: (found(order), {"order": order}),
            [(f"#W{n}7",) for n in range(6)],
            ("#W0042",),
        ),
        (
            function("weather", city="string"),
            lambda city: ([user(f"请问{city}明天的天气")], {"city": city}),
            [(city,) for city in CITIES],
            ("石家庄",),
        ),
        (
            function("ship", code="string"),
            lambda code: ([user(f"ship it to {code} now")], {"code": code.upper()}),
            [(code,) for code in ("ny", "ca", "tx", "wa")],
            ("fl",),
        ),
        (
            function("ticket", urgent="boolean"),
            lambda name, urgent: (
                [user(f"{name}: " + ("help, it is on fire" if urgent else "whenever you can"))],
                {"urgent": urgent},
            ),
            [(name, urgent) for name in NAMES for urgent in (True, False)],
            ("Zoe", True),
        ),
    ],
    ids=["confirmation", "result", "no spaces", "capitals", "not mentioned"],
)
def test_a_new_call_is_suggested_as_the_solved_ones_were_made(tool, case, solved, new):
    cases = [case(*one) for one in solved]
    steps = [calls(messages, tool["function"]["name"], **values) for messages, values in cases]
    messages, expected = case(*new)
    values, probability = suggest(steps, tool, messages)
    assert values == expected and 0.5 < probability < 1


def test_what_only_a_model_can_write_is_neither_suggested_nor_held():
    tool = function("mail", to="string", body="string")
    steps = [calls([user(f"Greet {n}")], "mail", to=n, body=f"Dear {n}!") for n in NAMES]
    assert suggest(steps, tool, [user("Greet Zoe")])[1] == 0
    grammar = grammar_for(Bank(steps=steps), tool, [user("Greet Zoe")])
    assert accepts(grammar, 'mail(to="Zoe", body="Anything")')


def test_few_calls_hold_nothing_and_fewer_suggest_nothing():
    steps = [step for step in PAYMENTS.steps if step.calls]
    assert accepts(grammar_for(Bank(steps=steps[:5]), PAY, SEND), 'pay(to="Max", amount=7)')
    assert suggest(steps[:2], PAY, SEND)[1] == 0


def test_a_choice_that_no_solved_call_made_is_not_overlooked():
    tool = function("price", currency={"enum": ["USD", "EUR"]})
    steps = [calls([user(f"The price for {name}")], "price", currency="USD") for name in NAMES]
    assert suggest(steps, tool, [user("The price for Zoe")])[1] > 0.5
    assert suggest(steps, tool, [user("The price for Zoe in eur")])[1] == 0


def test_the_grammar_holds_values_and_the_prompt_stays_the_same():
    request, grammar = request_for(PAYMENTS, PAY, SEND), grammar_for(PAYMENTS, PAY, SEND)
    assert accepts(grammar, 'pay(amount=1300, to="Zoe Park")')
    for wrong in ('to="Ada", amount=1300', 'to="Zo", amount=1300', 'to="Zoe", amount=130'):
        assert not accepts(grammar, f"pay({wrong})")
    free = Request(SEND, [PAY], request.settings)
    for encode in (text_tools.encode, text_tools.encode_as_json):
        assert encode(request).messages == encode(free).messages
    form = text_tools.encode_as_json(request).settings["response_format"]["json_schema"]
    held = form["schema"]["anyOf"][0]["properties"]["arguments"]["properties"]
    assert held["amount"]["enum"] == [1300] and "Zoe Park" in held["to"]["enum"]


def test_a_number_that_is_spelt_out_can_still_be_written():
    grammar = grammar_for(PAYMENTS, PAY, [user("Send three hundred to Zoe please")])
    assert accepts(grammar, 'pay(to="Zoe", amount=300)')


@settings(max_examples=40)
@given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=8).map(str.strip).filter(bool))
def test_any_text_of_the_request_can_be_written(name):
    grammar = grammar_for(PAYMENTS, PAY, [user(f"Send $5 to {name} please")])
    assert accepts(grammar, f"pay(to={write_value(name)}, amount=5)")


@pytest.mark.parametrize(("second", "paid_to"), [("Zoe Park", "Zoe Park"), ("Ada", "Ada")])
def test_where_a_server_holds_nothing_the_model_is_asked_once_more(server, second, paid_to):
    paid = []

    def pay(to: str, amount: int) -> str:
        """Send money."""
        paid.append(to)
        return "sent"

    replies = [call("pay", to=name, amount=1300) for name in ("Ada", second)]
    model = server.model("small", in_turn(*replies, finish()))
    task = hs.Task("Help.", [{"input": "Hi", "expected": "done"}], tools=[pay])
    hs.solve(task, hs.Harness(bank=PAYMENTS, arguments={}), SEND[0]["content"], model=model)
    assert paid == [paid_to] and "Check to: copy it" in last(server.requests[1])
    listed = server.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert listed["amount"]["enum"] == [1300] and "enum" not in listed["to"]


def test_a_strict_schemas_null_is_suggested_and_can_be_written():
    tool = function("find", name={"anyOf": [{"type": "string"}, {"type": "null"}]})
    steps = [calls([user(f"List the orders of {name}")], "find", name=name) for name in NAMES]
    steps += [calls([user(f"List all orders {when}")], "find", name=None) for when in ("now", "")]
    assert suggest(steps, tool, [user("List all orders")])[0] == {"name": None}
    grammar = grammar_for(Bank(steps=steps), tool, [user("List the orders of Zoe")])
    written = ["find(name=null)", 'find(name="Zoe")', 'find(name="Max")']
    assert [accepts(grammar, one) for one in written] == [True, True, False]


def test_a_parameter_whose_type_has_changed_is_not_held():
    tool = function("pay", to="integer", amount="string")
    assert accepts(grammar_for(PAYMENTS, tool, SEND), 'pay(to=7, amount="1300")')
