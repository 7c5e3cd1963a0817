version: 1
tools:
  allow:
  - send_stock_alerts
  stages:
  - tools:
    - send_stock_alerts
hooks:
  end:
    kind: stop_after
    tools:
    - send_stock_alerts
  once:
    kind: no_repeat
decoding:
  max_tokens: 64
  require_tool_call: true
