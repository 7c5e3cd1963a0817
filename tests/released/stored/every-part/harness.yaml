version: 1
rules:
- Never promise a date.
plan:
- Look up the order.
- Decide.
examples:
- input: Money back for C1.
  calls:
  - name: find_order
    arguments:
      order_id: C1
    result: processing
  answer: cancel
  case: C1
- input: Money back for C2.
  calls:
  - name: find_order
    arguments:
      order_id: C2
    result: in transit
  answer: wait
  case: C2
nearest_examples: 1
skills:
  tone: {}
  late:
    when: keyword
    keywords:
    - delivered
  law:
    when: on_demand
    description: The law on refunds
tools:
  allow:
  - find_order
  - order_status
  stages:
  - tools:
    - find_order
    until:
    - find_order
  descriptions:
    find_order: Find an order by its id.
hooks:
  once:
    kind: no_repeat
    times: 2
  first:
    kind: call_order
    tool: order_status
    after:
    - find_order
  real:
    kind: check_argument
    tool: find_order
    argument: order_id
    pattern: '[A-Z]\d+'
    grounded: true
    message: Use the customer's id.
  short:
    kind: trim_result
    max_chars: 500
  remind:
    kind: reminder
    text: One word.
    tools:
    - find_order
  looked:
    kind: stop_check
    called_all:
    - find_order
    pattern: \w+
  done:
    kind: stop_after
    tools:
    - order_status
condenser:
  kind: summary
  max_steps: 8
  keep_steps: 2
subagents:
  clerk:
    description: Asks a clerk.
    prompt: Help.
    max_steps: 3
decoding:
  temperature: 0.0
  top_p: 0.9
  max_tokens: 500
  require_tool_call: true
  answer_choices:
  - cancel
  - wait
  - refund
  - decline
