"""A small workflow, and a scripted small model that does it only as well as its harness allows."""

import re

from scripted import call, finish, last, text_of

import harness_search as hs

STATUSES = ["shipped", "packed", "lost"]
CASES = [{"input": f"Where is order A{n}?", "expected": STATUSES[n % 3]} for n in range(100, 160)]


@hs.tool(side_effects=False)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "status": STATUSES[int(order_id[1:]) % 3]}


@hs.tool(side_effects=False)
def get_weather(city: str) -> str:
    """Look up the weather."""
    return "Sunny."


task = hs.Task("Say what has become of the order.", CASES, [find_order, get_weather])


def small_model(request):
    """Looks the order up if shown an example or told to, and is always wrong about a tenth."""
    messages = request["messages"]
    if messages[-1]["role"] == "tool" and (status := re.search(r'"status": "(\w+)', last(request))):
        return finish("packed" if re.search(r'"A\d\d7"', last(request)) else status[1])
    order = re.search(r"A\d+", last(request))
    if order and (len(messages) > 2 or "Use find_order" in text_of(request)):
        return call("find_order", order_id=order[0])
    return finish("lost")


def submit(*operations, summary="an edit"):
    return call(
        "submit_edit",
        summary=summary,
        failure_class="tool_use",
        prediction="fewer failures",
        operations=list(operations),
    )


def meta_model(request):
    """Reads a trajectory, then adds a rule. Only its second rule is of any use."""
    overview = request["messages"][1]["content"]
    if request["messages"][-1]["role"] == "user":
        shown = re.search(r"## Rollouts to read\n- (\S+):", overview)
        return call("read_trajectory", case=shown[1] if shown else "failed")
    earlier = overview.count("Predicted:")
    rule = "Use find_order." if earlier == 1 else f"Be careful, {'very ' * earlier}careful."
    return submit({"op": "change_rules", "add": [rule]}, summary=rule)
