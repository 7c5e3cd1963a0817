version: 1
tools:
  allow:
  - audit_attendance
  stages:
  - tools:
    - audit_attendance
hooks:
  end:
    kind: stop_after
    tools:
    - audit_attendance
decoding:
  temperature: 0.0
  max_tokens: 64
  require_tool_call: true
