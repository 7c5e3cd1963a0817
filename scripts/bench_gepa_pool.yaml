# Model-written edits for six categories of BANKING77, from the train cases only. The examples are
# invented. The headings say what an edit was meant to be; neither search is told.
start:
  prompt: Reply with the label of the bank customer's message.
  examples: [{input: "What is the euro rate today?", answer: exchange_rate}]
  decoding: {max_tokens: 10}
edits:
  # Good
  card_labels:
    - {op: change_rules, add: ["Labels: card_arrival, lost_or_stolen_card, change_pin"]}
  account_labels:
    - {op: change_rules, add: ["Labels: terminate_account, request_refund"]}
  rule_close:
    - {op: change_rules, add: ["Delete or close account: terminate_account"]}
  rule_arrival:
    - {op: change_rules, add: ["Card not here yet: card_arrival"]}
  rule_stolen:
    - {op: change_rules, add: ["Card lost or stolen: lost_or_stolen_card"]}
  rule_pin:
    - {op: change_rules, add: ["Set a new PIN: change_pin"]}
  show_refund:
    - {op: set_examples, keep: true, examples: [{input: Refund this purchase., answer: request_refund}]}
  show_close:
    - {op: set_examples, keep: true, examples: [{input: Delete my account for good., answer: terminate_account}]}
  # Useless
  be_careful:
    - {op: change_rules, add: [Read carefully.]}
  be_accurate:
    - {op: change_rules, add: [Accuracy matters.]}
  more_tokens:
    - {op: set_decoding, decoding: {max_tokens: 12}}
  # Harmful
  help_the_customer:
    - {op: set_prompt, text: Apologise to the customer and explain what to do.}
  wrong_label:
    - {op: set_examples, keep: true, examples: [{input: "Bad service, delete my account.", answer: complaint}]}
  broad_label:
    - {op: set_examples, keep: true, examples: [{input: I have trouble with my card., answer: card_problem}]}
