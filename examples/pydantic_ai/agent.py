# /// script
# requires-python = ">=3.12"
# dependencies = ["pydantic-ai-slim[openai]>=2.85,<2.86"]
# ///
"""A shop's support agent on pydantic-ai, which here streams Chat Completions.

It reads one customer message a line from standard input. An empty line begins a new conversation.
"""

import sys

from pydantic_ai import Agent

INSTRUCTIONS = "You are the support agent of a tea shop. Use the tools, and answer in one sentence."
ORDERS = {f"A{number}": "packed" for number in range(100, 200)}
agent = Agent("openai-chat:gpt-4.1", instructions=INSTRUCTIONS)


@agent.tool_plain
def find_order(order_id: str) -> str:
    """Look up the status of an order."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


@agent.tool_plain
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    if order_id in ORDERS:
        ORDERS[order_id] = "cancelled"
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


history = []
for line in map(str.strip, sys.stdin):
    if not line:
        history = []
        continue
    result = agent.run_stream_sync(line, message_history=history)
    print(result.get_output())
    history = result.all_messages()
