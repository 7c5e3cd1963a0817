# /// script
# requires-python = ">=3.12"
# dependencies = ["anthropic>=2.25,<2.26"]
# ///
"""A shop's support agent on Anthropic's client, which speaks the Messages API.

It reads one customer message a line from standard input. An empty line begins a new conversation.
"""

import sys

from anthropic import Anthropic, beta_tool

INSTRUCTIONS = "You are the support agent of a tea shop. Use the tools, and answer in one sentence."
ORDERS = {f"A{number}": "packed" for number in range(100, 200)}


@beta_tool
def find_order(order_id: str) -> str:
    """Look up the status of an order."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


@beta_tool
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    if order_id in ORDERS:
        ORDERS[order_id] = "cancelled"
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


client = Anthropic()
history = []
for line in map(str.strip, sys.stdin):
    if not line:
        history = []
        continue
    history.append({"role": "user", "content": line})
    runner = client.beta.messages.tool_runner(
        model="claude-sonnet-4-5",
        max_tokens=300,
        system=INSTRUCTIONS,
        tools=[find_order, cancel_order],
        messages=history,
    )
    for reply in runner:
        history.append({"role": "assistant", "content": reply.content})
        if results := runner.generate_tool_call_response():
            history.append(results)
    print("".join(block.text for block in reply.content if block.type == "text"))
