version: 1
examples:
- input: Please track E964 for me.
  calls:
  - name: track_parcel
    arguments:
      order_id: E964
    result: Tracking details sent.
  case: E964
- input: I need a receipt for the fan, order E427.
  calls:
  - name: send_invoice
    arguments:
      order_id: E427
    result: Invoice sent.
  case: E427
- input: What you sent in G423 is broken. Send another.
  calls:
  - name: replace_item
    arguments:
      order_id: G423
    result: Replacement on its way.
  case: G423
- input: Please cancel order C197.
  calls:
  - name: cancel_order
    arguments:
      order_id: C197
    result: Order cancelled.
  case: C197
- input: I forgot my apartment number on order A101.
  calls:
  - name: change_address
    arguments:
      order_id: A101
    result: Address form sent.
  case: A101
- input: I received a defective toaster, order A755.
  calls:
  - name: replace_item
    arguments:
      order_id: A755
    result: Replacement on its way.
  case: A755
- input: Could you send a VAT invoice for G601?
  calls:
  - name: send_invoice
    arguments:
      order_id: G601
    result: Invoice sent.
  case: G601
- input: My son ordered a clock without asking. Please undo B918.
  calls:
  - name: cancel_order
    arguments:
      order_id: B918
    result: Order cancelled.
  case: B918
- input: I'd like to know where the package for G876 is right now.
  calls:
  - name: track_parcel
    arguments:
      order_id: G876
    result: Tracking details sent.
  case: G876
- input: Update the shipping address on A740.
  calls:
  - name: change_address
    arguments:
      order_id: A740
    result: Address form sent.
  case: A740
- input: Send me a PDF of the bill for order C620.
  calls:
  - name: send_invoice
    arguments:
      order_id: C620
    result: Invoice sent.
  case: C620
- input: Take back my order F873, I wish I hadn't placed it.
  calls:
  - name: cancel_order
    arguments:
      order_id: F873
    result: Order cancelled.
  case: F873
- input: No sign of the radio yet. Can you check on D494?
  calls:
  - name: track_parcel
    arguments:
      order_id: D494
    result: Tracking details sent.
  case: D494
- input: After one day the clock stopped working. Order number H544.
  calls:
  - name: replace_item
    arguments:
      order_id: H544
    result: Replacement on its way.
  case: H544
- input: I typed the wrong postcode on order F605.
  calls:
  - name: change_address
    arguments:
      order_id: F605
    result: Address form sent.
  case: F605
- input: There was no invoice in the box for G182.
  calls:
  - name: send_invoice
    arguments:
      order_id: G182
    result: Invoice sent.
  case: G182
- input: What's the status of order H530?
  calls:
  - name: track_parcel
    arguments:
      order_id: H530
    result: Tracking details sent.
  case: H530
- input: I want to withdraw my order H733.
  calls:
  - name: cancel_order
    arguments:
      order_id: H733
    result: Order cancelled.
  case: H733
- input: Can the speaker be delivered to my sister's flat? Order E726.
  calls:
  - name: change_address
    arguments:
      order_id: E726
    result: Address form sent.
  case: E726
- input: Part of the clock snapped off in the post. See order G725.
  calls:
  - name: replace_item
    arguments:
      order_id: G725
    result: Replacement on its way.
  case: G725
skills:
  hint_cancel_order:
    when: keyword
    keywords:
    - cancel
  hint_change_address:
    when: keyword
    keywords:
    - address
    - change
  hint_replace_item:
    when: keyword
    keywords:
    - item
    - replace
  hint_send_invoice:
    when: keyword
    keywords:
    - invoice
  hint_track_parcel:
    when: keyword
    keywords:
    - track
    - parcel
tools:
  allow:
  - cancel_order
  - change_address
  - replace_item
  - send_invoice
  - track_parcel
  stages:
  - tools:
    - cancel_order
    - change_address
    - replace_item
    - send_invoice
    - track_parcel
    until:
    - cancel_order
    - change_address
    - replace_item
    - send_invoice
    - track_parcel
hooks:
  done:
    kind: stop_after
    tools:
    - cancel_order
    - change_address
    - replace_item
    - send_invoice
    - track_parcel
