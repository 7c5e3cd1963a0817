# /// script
# requires-python = ">=3.12"
# dependencies = ["langchain-openai>=1.8,<1.9", "langgraph>=1.3,<1.4"]
# ///
"""A shop's support agent on LangGraph, which speaks Chat Completions.

It reads one customer message a line from standard input. An empty line begins a new conversation.
"""

import sys

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

INSTRUCTIONS = "You are the support agent of a tea shop. Use the tools, and answer in one sentence."
ORDERS = {f"A{number}": "packed" for number in range(100, 200)}


def find_order(order_id: str) -> str:
    """Look up the status of an order."""
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    if order_id in ORDERS:
        ORDERS[order_id] = "cancelled"
    return f"Order {order_id} is {ORDERS.get(order_id, 'unknown')}."


tools = [find_order, cancel_order]
model = ChatOpenAI(model="gpt-4.1").bind_tools(tools)


def support(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([("system", INSTRUCTIONS), *state["messages"]])]}


graph = StateGraph(MessagesState).add_node(support).add_node(ToolNode(tools))
graph.add_edge(START, "support").add_conditional_edges("support", tools_condition)
agent = graph.add_edge("tools", "support").compile()
history = []
for line in map(str.strip, sys.stdin):
    if not line:
        history = []
        continue
    history = agent.invoke({"messages": [*history, ("user", line)]})["messages"]
    print(history[-1].text)
