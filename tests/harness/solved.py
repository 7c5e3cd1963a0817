"""Small banks of solved steps."""

import json

from harness_search.harness.bank import Bank, SolvedStep

NAMES = ["Ada", "Bo Chen", "Carla", "Dev", "Eli Roy", "Fay", "Gus", "Hana", "Ivo", "Jun Li"]


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def made(tool, result, /, **arguments):
    """A call and its result."""
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": f"id-{tool}", "type": "function", "function": function}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def calls(messages, tool, /, **arguments):
    return SolvedStep(messages=messages, calls=[{"name": tool, "arguments": arguments}])


def answers(messages, answer):
    return SolvedStep(messages=messages, answer=answer)


def payments():
    """A payment is made and reported, and a greeting is answered."""
    steps = []
    for number, name in enumerate(NAMES):
        amount = 700 * number + 50
        asked, arguments = (
            [user(f"Send ${amount:,} to {name} please")],
            {"to": name, "amount": amount},
        )
        steps.append(calls(asked, "pay", **arguments))
        steps.append(answers([*asked, *made("pay", "sent", **arguments)], "It is sent."))
        steps.append(answers([user(f"Hello, good morning, I am {name}")], "Hello."))
    return Bank(steps=steps)


def function(name, /, **properties):
    schemas = {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(schemas)}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


PAY = function("pay", to="string", amount="integer")
