version: 1
tools:
  allow:
  - report_anomalies
  stages:
  - tools:
    - report_anomalies
hooks:
  end:
    kind: stop_after
    tools:
    - report_anomalies
decoding:
  temperature: 0.0
  max_tokens: 64
  require_tool_call: true
