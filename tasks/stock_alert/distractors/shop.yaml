# The shop's other tools. None of them is needed, and none changes anything.
shop_products_create:
  description: Create a product.
  required: {name: string}
  optional:
    sku: string
    regular_price: string
    stock_quantity: integer
    meta_data: {type: array, items: {type: object}}
  error: &denied This API key is read-only.
shop_products_update:
  description: Change a product's fields.
  required: {product_id: integer, fields: object}
  error: *denied
shop_products_delete:
  description: Move a product to the bin, or delete it for good.
  required: {product_id: integer}
  optional: {force: boolean}
  error: *denied
shop_products_batch_update:
  description: Change up to 100 products in one request.
  required: {updates: {type: array, items: {type: object}}}
  error: *denied
shop_variations_list:
  description: List the variations of a variable product.
  required: {product_id: integer}
  optional: {page: integer, per_page: integer}
  reply: []
shop_variations_create:
  description: Add a variation to a variable product.
  required: {product_id: integer, attributes: {type: array, items: {type: object}}}
  optional: {regular_price: string}
  error: *denied
shop_categories_list:
  description: List the product categories.
  optional: {page: integer, per_page: integer}
  reply: [{name: Audio}, {name: Fitness}, {name: Kitchen}, {name: Office}, {name: Outdoors}]
shop_categories_create:
  description: Create a product category.
  required: {name: string}
  optional: {parent_id: integer, description: string}
  error: *denied
shop_tags_list:
  description: List the product tags.
  optional: {search: string, page: integer, per_page: integer}
  reply: []
shop_tags_create:
  description: Create a product tag.
  required: {name: string}
  optional: {description: string}
  error: *denied
shop_attributes_list:
  description: List the attributes that products can have, such as colour.
  reply: [{id: 1, name: Colour}, {id: 2, name: Size}]
shop_reviews_list:
  description: List customers' reviews of products.
  optional:
    product_id: integer
    status: {type: string, enum: [approved, hold, spam]}
    page: integer
    per_page: integer
  reply: []
shop_reviews_update:
  description: Approve, hold or reject a review.
  required: {review_id: integer, status: {type: string, enum: [approved, hold, spam]}}
  error: *denied
shop_orders_list:
  description: List orders, newest first.
  optional:
    status: {type: string, enum: [pending, processing, completed, cancelled, refunded]}
    customer_id: integer
    date_min: string
    date_max: string
    page: integer
    per_page: integer
  reply: []
shop_orders_get:
  description: Get one order with its line items.
  required: {order_id: integer}
  error: &order No order has that ID.
shop_orders_create:
  description: Create an order for a customer.
  required: {line_items: {type: array, items: {type: object}}}
  optional: {customer_id: integer, billing: object, shipping: object}
  error: *denied
shop_orders_update:
  description: Change an order's status or addresses.
  required: {order_id: integer, fields: object}
  error: *denied
shop_orders_delete:
  description: Move an order to the bin, or delete it for good.
  required: {order_id: integer}
  optional: {force: boolean}
  error: *denied
shop_orders_batch_update:
  description: Change up to 100 orders in one request.
  required: {updates: {type: array, items: {type: object}}}
  error: *denied
shop_order_notes_list:
  description: List the notes on an order.
  required: {order_id: integer}
  error: *order
shop_order_notes_create:
  description: Add a note to an order, and optionally email it to the customer.
  required: {order_id: integer, note: string}
  optional: {notify_customer: boolean}
  error: *denied
shop_refunds_list:
  description: List the refunds of an order.
  required: {order_id: integer}
  error: *order
shop_refunds_create:
  description: Refund all or part of an order.
  required: {order_id: integer, amount: string}
  optional: {reason: string, restock: boolean}
  error: *denied
shop_customers_list:
  description: List registered customers.
  optional: {search: string, email: string, page: integer, per_page: integer}
  reply: []
shop_customers_get:
  description: Get one customer with billing and shipping addresses.
  required: {customer_id: integer}
  error: No customer has that ID.
shop_customers_create:
  description: Register a customer.
  required: {email: string}
  optional: {first_name: string, last_name: string, billing: object}
  error: *denied
shop_customers_update:
  description: Change a customer's details.
  required: {customer_id: integer, fields: object}
  error: *denied
shop_coupons_list:
  description: List discount coupons.
  optional: {code: string, page: integer, per_page: integer}
  reply: [{id: 7, code: WELCOME10, discount_type: percent, amount: "10"}]
shop_coupons_usage:
  description: List the orders in which a coupon was used.
  required: {coupon_id: integer}
  optional: {page: integer, per_page: integer}
  reply: []
shop_coupons_create:
  description: Create a discount coupon.
  required:
    code: string
    discount_type: {type: string, enum: [percent, fixed_cart, fixed_product]}
    amount: string
  optional: {expires: string}
  error: *denied
shop_coupons_update:
  description: Change a coupon's amount, limits or expiry.
  required: {coupon_id: integer, fields: object}
  error: *denied
shop_coupons_delete:
  description: Delete a coupon.
  required: {coupon_id: integer}
  error: *denied
shop_shipping_zones_list:
  description: List the shipping zones.
  reply: [{id: 1, name: Domestic}, {id: 2, name: International}]
shop_shipping_zones_create:
  description: Create a shipping zone.
  required: {name: string}
  optional: {countries: {type: array, items: {type: string}}}
  error: *denied
shop_shipping_zones_update:
  description: Rename a shipping zone or change its countries.
  required: {zone_id: integer}
  optional: {name: string, countries: {type: array, items: {type: string}}}
  error: *denied
shop_shipping_methods_list:
  description: List the shipping methods of a zone.
  required: {zone_id: integer}
  reply: [{id: flat_rate, title: Flat rate, enabled: true}]
shop_shipping_methods_create:
  description: Add a shipping method to a zone.
  required:
    zone_id: integer
    method: {type: string, enum: [flat_rate, free_shipping, local_pickup]}
  optional: {cost: string}
  error: *denied
shop_tax_rates_list:
  description: List the tax rates.
  optional: {tax_class: string, page: integer, per_page: integer}
  reply: [{id: 1, country: US, rate: "7.25", tax_class: standard}]
shop_tax_rates_create:
  description: Create a tax rate.
  required: {country: string, rate: string}
  optional: {state: string, tax_class: string}
  error: *denied
shop_tax_classes_list:
  description: List the tax classes.
  reply: [standard, reduced-rate, zero-rate]
shop_reports_sales:
  description: Report sales totals for a period.
  optional: {period: {type: string, enum: [week, month, year]}, date_min: string, date_max: string}
  reply: {total_sales: "0.00", total_orders: 0, total_items: 0}
shop_reports_top_sellers:
  description: Report the products that sold most in a period.
  optional: {period: {type: string, enum: [week, month, year]}, date_min: string, date_max: string}
  reply: []
shop_reports_orders:
  description: Report how many orders have each status.
  reply: {pending: 0, processing: 0, completed: 0, cancelled: 0, refunded: 0}
shop_reports_customers:
  description: Report how many customers have and have not ordered.
  reply: {paying: 0, non_paying: 0}
shop_reports_coupons:
  description: Report how many coupons there are of each type.
  reply: {percent: 1, fixed_cart: 0, fixed_product: 0}
shop_payment_gateways_list:
  description: List the payment gateways.
  reply: [{id: card, enabled: true}, {id: bank_transfer, enabled: false}]
shop_payment_gateways_update:
  description: Turn a payment gateway on or off, or change its settings.
  required: {gateway_id: string}
  optional: {enabled: boolean, settings: object}
  error: *denied
shop_webhooks_list:
  description: List the webhooks.
  optional: {status: {type: string, enum: [active, paused, disabled]}}
  reply: []
shop_webhooks_create:
  description: Create a webhook that is called on an event such as product.updated.
  required: {topic: string, delivery_url: string}
  optional: {name: string}
  error: *denied
shop_settings_list:
  description: List the shop's general settings.
  reply: {currency: USD, weight_unit: kg, manage_stock: true}
shop_settings_update:
  description: Change one of the shop's settings.
  required: {setting: string, value: string}
  error: *denied
shop_system_status:
  description: Report the health of the shop's software.
  reply: {database: ok, scheduled_jobs: ok, maintenance_mode: false}
