# Tools of the company server that no case needs.
list_channels:
  description: List the company's public chat channels.
  reply: [announcements, social, it-help]
read_channel:
  description: Read the latest posts in a public chat channel.
  required: {channel: string}
  optional: {limit: integer}
  reply: []
search_tickets:
  description: Search the IT help desk's tickets.
  required: {query: string}
  optional: {status: {type: string, enum: [open, closed]}}
  reply: []
list_calendar_events:
  description: List a person's upcoming meetings.
  required: {contact: string}
  reply: []
create_purchase_order:
  description: Place an order with a vendor.
  required: {product: string, quantity: integer}
  optional: {department: string}
  error: Your account may not place orders.
