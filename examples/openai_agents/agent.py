# /// script
# requires-python = ">=3.12"
# dependencies = ["openai-agents>=0.30,<0.31"]
# ///
"""A shop's support agent on the OpenAI Agents SDK, which speaks the Responses API.

It reads one customer message a line from standard input. An empty line begins a new conversation.
"""

import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

INSTRUCTIONS = "You are the support agent of a tea shop. Use the tools, and answer in one sentence."
ORDERS = {f"A{number}": "packed" for number in range(100, 200)}


@function_tool
def find_order(order_id: str) -> str:
    """Look up the status of an order."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


@function_tool
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    if order_id in ORDERS:
        ORDERS[order_id] = "cancelled"
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


set_tracing_disabled(True)  # traces go to OpenAI, whatever the base URL
agent = Agent(
    "support", instructions=INSTRUCTIONS, tools=[find_order, cancel_order], model="gpt-4.1"
)
history = []
for line in map(str.strip, sys.stdin):
    if not line:
        history = []
        continue
    result = Runner.run_sync(agent, [*history, {"role": "user", "content": line}])
    history = result.to_input_list()
    print(result.final_output)
