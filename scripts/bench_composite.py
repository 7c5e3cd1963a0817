"""From teacher traces alone, the miner compiles a four-step workflow into one tool.

    uv run python scripts/bench_composite.py [--model NAME] [--cases 30]

With --control it searches again with generated code locked, so that the tool's own share shows.
The teacher is a script that writes OpenAI-style logs.
"""

import argparse
import json
import random
from dataclasses import replace

import harness_search as hs
from harness_search.harness.schema import FITTED_PARTS


def _code(prefix, key):
    return f"{prefix}{random.Random(prefix + key).randrange(1000, 10000)}"


def find_customer(email: str) -> dict:
    """Look up a customer."""
    return {"account": _code("A", email), "customer": _code("C", email)}


def latest_order(customer_id: str) -> dict:
    """Get a customer's newest order."""
    return {"invoice": _code("I", customer_id), "order": _code("O", customer_id)}


def get_shipment(order_id: str) -> dict:
    """Get the shipment of an order."""
    return {"shipment": {"pallet": _code("L", order_id), "parcel": _code("P", order_id)}}


def locate_parcel(parcel_id: str) -> dict:
    """Find the locker in which a parcel waits."""
    return {"depot": _code("D", parcel_id), "locker": _code("K", parcel_id)}


STEPS = [
    (find_customer, "email", lambda result: result["customer"]),
    (latest_order, "customer_id", lambda result: result["order"]),
    (get_shipment, "order_id", lambda result: result["shipment"]["parcel"]),
    (locate_parcel, "parcel_id", lambda result: result["locker"]),
]
WORDINGS = ["Where is my parcel? I am {}", "{} here, which locker?", "Find the order of {} please."]


def teacher_log(request, value):
    messages = [{"role": "user", "content": request}]
    for number, (tool, argument, pick) in enumerate(STEPS):
        function = {"name": tool.__name__, "arguments": json.dumps({argument: value})}
        call = {"id": str(number), "type": "function", "function": function}
        result = tool(value)
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": str(number), "content": json.dumps(result)}
        )
        value = pick(result)
    return [*messages, {"role": "assistant", "content": value}]


def make_task(cases):
    rng = random.Random(0)
    names = ["ana", "bo", "cy", "dee", "eli", "fay", "gus", "hal"]
    emails = [f"{rng.choice(names)}{number}@example.com" for number in range(cases)]
    logs = [teacher_log(rng.choice(WORDINGS).format(email), email) for email in emails]
    rows = [{"input": log[0]["content"], "expected": log[-1]["content"]} for log in logs]
    instructions = "Answer with the id of the locker that holds the customer's newest order."
    tools = [tool for tool, _, _ in STEPS]
    return hs.Task(instructions, rows, tools, teacher=logs, max_steps=6, name="lockers")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--control", action="store_true")
    args = parser.parse_args()
    task = replace(make_task(args.cases), locked=FITTED_PARTS)
    control = {"code locked": replace(task, locked=[*FITTED_PARTS, "code"])} if args.control else {}
    for label, variant in ({"with code": task} | control).items():
        run = hs.optimize(variant, model=args.model, max_rollouts=2 * args.cases + 10)
        best = run.measurements["best"]
        print(
            f"{label}: {run.before:.0%} -> {run.after:.0%} on {best.cases} test cases, "
            f"{best.tokens_per_case:.0f} tokens a case; tools: {list(run.best.code.tools)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
