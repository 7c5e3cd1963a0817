version: 1
tools:
  allow:
  - review_requests
  stages:
  - tools:
    - review_requests
    until:
    - review_requests
  - tools:
    - finish
hooks:
  end:
    kind: stop_after
    tools:
    - review_requests
  once:
    kind: no_repeat
decoding:
  temperature: 0.0
  max_tokens: 60
  require_tool_call: true
