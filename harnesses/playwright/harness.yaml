version: 2
tools:
  allow: []
decoding:
  temperature: 0.0
  max_tokens: 128
  answer_choices:
  - write tests
  - other
