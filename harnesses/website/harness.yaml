version: 2
examples:
- input: Total value of the last 3 processing orders?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: Add up the grand totals of the 5 most recent closed orders.
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: What do the 5 newest complete orders come to together?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: Sum of grand totals for the latest 3 orders of Li Wong?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: How much do the totals of the 3 newest processing orders add up to?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: What do the grand totals of the 3 oldest closed orders add up to?
  answer: '{"page": "orders", "sort": "oldest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: Combined value of the first 3 complete orders?
  answer: '{"page": "orders", "sort": "oldest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: Sum the 5 earliest orders.
  answer: '{"page": "orders", "sort": "oldest", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: How much has Li Wong spent in total?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: Total revenue from pending orders in May 2021?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: What do all canceled orders add up to?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: What were our sales in 2022?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: Average grand total of processing orders?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "average"}'
  written: true
- input: What is the mean order value in 2022?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "average"}'
  written: true
- input: Average total of the 3 newest processing orders?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "average"}'
  written: true
- input: How many orders are canceled?
  answer: '{"page": "orders", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many orders did Ann Moss place?
  answer: '{"page": "orders", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Number of pending orders in 2022?
  answer: '{"page": "orders", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Count the orders over $220.
  answer: '{"page": "orders", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many orders have the status "complete"?
  answer: '{"page": "orders", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: What is the grand total of order 000000044?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "list"}'
  written: true
- input: How much was order 228?
  answer: '{"page": "orders", "sort": "none", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Who placed order 000000039?
  answer: '{"page": "orders", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Which customers have processing orders in May 2021?
  answer: '{"page": "orders", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: What is the status of order 000000038?
  answer: '{"page": "orders", "sort": "none", "show": "Status", "calc": "list"}'
  written: true
- input: Has order 295 gone through?
  answer: '{"page": "orders", "sort": "none", "show": "Status", "calc": "list"}'
  written: true
- input: When was order 000000038 placed?
  answer: '{"page": "orders", "sort": "none", "show": "Date", "calc": "list"}'
  written: true
- input: Purchase date of order 248?
  answer: '{"page": "orders", "sort": "none", "show": "Date", "calc": "list"}'
  written: true
- input: Which products are in order 000000035?
  answer: '{"page": "orders", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: What did Li Wong buy in August 2023?
  answer: '{"page": "orders", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: How many items are in order 000000083?
  answer: '{"page": "orders", "sort": "none", "show": "Quantity", "calc": "sum"}'
  written: true
- input: How many units were bought in order 248?
  answer: '{"page": "orders", "sort": "none", "show": "Quantity", "calc": "sum"}'
  written: true
- input: What was the shipping on order 000000028?
  answer: '{"page": "orders", "sort": "none", "show": "Shipping", "calc": "list"}'
  written: true
- input: Shipping cost of order 247?
  answer: '{"page": "orders", "sort": "none", "show": "Shipping", "calc": "list"}'
  written: true
- input: Email of the customer on order 000000085?
  answer: '{"page": "orders", "sort": "none", "show": "Email", "calc": "list"}'
  written: true
- input: SKUs of the items in order 000000029?
  answer: '{"page": "orders", "sort": "none", "show": "SKU", "calc": "list"}'
  written: true
- input: List the order numbers of Li Wong.
  answer: '{"page": "orders", "sort": "none", "show": "ID", "calc": "list"}'
  written: true
- input: Which orders were complete in March 2022?
  answer: '{"page": "orders", "sort": "none", "show": "ID", "calc": "list"}'
  written: true
- input: Who placed the newest pending order?
  answer: '{"page": "orders", "sort": "newest", "show": "Customer", "calc": "list"}'
  written: true
- input: Customer name on the most recent order?
  answer: '{"page": "orders", "sort": "newest", "show": "Customer", "calc": "list"}'
  written: true
- input: Who placed the oldest pending order?
  answer: '{"page": "orders", "sort": "oldest", "show": "Customer", "calc": "list"}'
  written: true
- input: Which customer made the very first order?
  answer: '{"page": "orders", "sort": "oldest", "show": "Customer", "calc": "list"}'
  written: true
- input: What is the grand total of the newest pending order?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: How much was the last order of Ann Moss?
  answer: '{"page": "orders", "sort": "newest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Grand total of the oldest pending order?
  answer: '{"page": "orders", "sort": "oldest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: When did Tom Reed last order?
  answer: '{"page": "orders", "sort": "newest", "show": "Date", "calc": "list"}'
  written: true
- input: Date of the most recent complete order?
  answer: '{"page": "orders", "sort": "newest", "show": "Date", "calc": "list"}'
  written: true
- input: When did Ann Moss first order?
  answer: '{"page": "orders", "sort": "oldest", "show": "Date", "calc": "list"}'
  written: true
- input: Date of the earliest complete order?
  answer: '{"page": "orders", "sort": "oldest", "show": "Date", "calc": "list"}'
  written: true
- input: Order number of the latest pending order?
  answer: '{"page": "orders", "sort": "newest", "show": "ID", "calc": "list"}'
  written: true
- input: ID of the oldest complete order?
  answer: '{"page": "orders", "sort": "oldest", "show": "ID", "calc": "list"}'
  written: true
- input: Status of the latest order of Li Wong?
  answer: '{"page": "orders", "sort": "newest", "show": "Status", "calc": "list"}'
  written: true
- input: Which products were in the most recent order of Li Wong?
  answer: '{"page": "orders", "sort": "newest", "show": "Product", "calc": "list"}'
  written: true
- input: What is the largest order total in 2022?
  answer: '{"page": "orders", "sort": "highest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Highest grand total among closed orders?
  answer: '{"page": "orders", "sort": "highest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Smallest grand total of a processing order?
  answer: '{"page": "orders", "sort": "lowest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Who placed the most expensive order?
  answer: '{"page": "orders", "sort": "highest", "show": "Customer", "calc": "list"}'
  written: true
- input: Which order has the highest grand total?
  answer: '{"page": "orders", "sort": "highest", "show": "ID", "calc": "list"}'
  written: true
- input: Which customer placed the most orders?
  answer: '{"page": "orders", "sort": "most often", "show": "Customer", "calc": "list"}'
  written: true
- input: Who has the most closed orders in March 2022?
  answer: '{"page": "orders", "sort": "most often", "show": "Customer", "calc": "list"}'
  written: true
- input: Customer with the second most orders?
  answer: '{"page": "orders", "sort": "most often", "show": "Customer", "calc": "list"}'
  written: true
- input: Email of the customer with the most closed orders?
  answer: '{"page": "orders", "sort": "most often", "show": "Email", "calc": "list"}'
  written: true
- input: Who has the fewest orders?
  answer: '{"page": "orders", "sort": "least often", "show": "Customer", "calc": "list"}'
  written: true
- input: Which customer spent the most overall?
  answer: '{"page": "orders", "sort": "most spent", "show": "Customer", "calc": "list"}'
  written: true
- input: Our top 5 customers by spending?
  answer: '{"page": "orders", "sort": "most spent", "show": "Customer", "calc": "list"}'
  written: true
- input: Grand total of invoice 000000021?
  answer: '{"page": "invoices", "sort": "none", "show": "Grand Total", "calc": "list"}'
  written: true
- input: How much is invoice 250 for?
  answer: '{"page": "invoices", "sort": "none", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Tell me the amount billed on invoice 000000066.
  answer: '{"page": "invoices", "sort": "none", "show": "Grand Total", "calc": "list"}'
  written: true
- input: What's the total on the invoice for order 000000082?
  answer: '{"page": "invoices", "sort": "none", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Who was invoice 000000088 issued to?
  answer: '{"page": "invoices", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Which customer is on invoice 269?
  answer: '{"page": "invoices", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Which order does invoice 000000064 belong to?
  answer: '{"page": "invoices", "sort": "none", "show": "Order", "calc": "list"}'
  written: true
- input: Order number for invoice 203?
  answer: '{"page": "invoices", "sort": "none", "show": "Order", "calc": "list"}'
  written: true
- input: Which invoice belongs to order 000000050?
  answer: '{"page": "invoices", "sort": "none", "show": "ID", "calc": "list"}'
  written: true
- input: How many invoices does Tom Reed have?
  answer: '{"page": "invoices", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Number of invoices above $214?
  answer: '{"page": "invoices", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Add up all invoices of Tom Reed.
  answer: '{"page": "invoices", "sort": "none", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: How much was Li Wong invoiced in total?
  answer: '{"page": "invoices", "sort": "none", "show": "Grand Total", "calc": "sum"}'
  written: true
- input: How much is the largest invoice?
  answer: '{"page": "invoices", "sort": "highest", "show": "Grand Total", "calc": "list"}'
  written: true
- input: Who got the biggest invoice?
  answer: '{"page": "invoices", "sort": "highest", "show": "Customer", "calc": "list"}'
  written: true
- input: Which invoice is the smallest?
  answer: '{"page": "invoices", "sort": "lowest", "show": "ID", "calc": "list"}'
  written: true
- input: What does the Moss Hoodie cost?
  answer: '{"page": "products", "sort": "none", "show": "Price", "calc": "list"}'
  written: true
- input: Price of SKU AB-1221?
  answer: '{"page": "products", "sort": "none", "show": "Price", "calc": "list"}'
  written: true
- input: How much is the Oak Cap?
  answer: '{"page": "products", "sort": "none", "show": "Price", "calc": "list"}'
  written: true
- input: How many Pine Jacket are in stock?
  answer: '{"page": "products", "sort": "none", "show": "Quantity", "calc": "list"}'
  written: true
- input: Stock level of SKU AB-1230?
  answer: '{"page": "products", "sort": "none", "show": "Quantity", "calc": "list"}'
  written: true
- input: How many units of Moss Hoodie do we have left?
  answer: '{"page": "products", "sort": "none", "show": "Quantity", "calc": "list"}'
  written: true
- input: What is the SKU of the Moss Hoodie?
  answer: '{"page": "products", "sort": "none", "show": "SKU", "calc": "list"}'
  written: true
- input: SKUs of products with 5 units left?
  answer: '{"page": "products", "sort": "none", "show": "SKU", "calc": "list"}'
  written: true
- input: Which products have 3 units left?
  answer: '{"page": "products", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: Which product has SKU AB-1224?
  answer: '{"page": "products", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: What is out of stock?
  answer: '{"page": "products", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: Name the products with fewer than 3 in stock.
  answer: '{"page": "products", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: How many products do we sell?
  answer: '{"page": "products", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many products cost under $205?
  answer: '{"page": "products", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many products are out of stock?
  answer: '{"page": "products", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Which product is the most expensive?
  answer: '{"page": "products", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: Which 3 products have the most stock?
  answer: '{"page": "products", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: What is our cheapest product?
  answer: '{"page": "products", "sort": "lowest", "show": "Product", "calc": "list"}'
  written: true
- input: Which product has the lowest stock?
  answer: '{"page": "products", "sort": "lowest", "show": "Product", "calc": "list"}'
  written: true
- input: What is the highest product price?
  answer: '{"page": "products", "sort": "highest", "show": "Price", "calc": "list"}'
  written: true
- input: Price of the cheapest jacket?
  answer: '{"page": "products", "sort": "lowest", "show": "Price", "calc": "list"}'
  written: true
- input: Average price of our vests?
  answer: '{"page": "products", "sort": "none", "show": "Price", "calc": "average"}'
  written: true
- input: Total stock of all parkas?
  answer: '{"page": "products", "sort": "none", "show": "Quantity", "calc": "sum"}'
  written: true
- input: Who has the phone number 5550001287?
  answer: '{"page": "customers", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Which customer has the email tom@example.com?
  answer: '{"page": "customers", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Name of the customer with phone 5550002244?
  answer: '{"page": "customers", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: What is the email address of Ann Moss?
  answer: '{"page": "customers", "sort": "none", "show": "Email", "calc": "list"}'
  written: true
- input: Email of the customer with phone number 5550001232?
  answer: '{"page": "customers", "sort": "none", "show": "Email", "calc": "list"}'
  written: true
- input: How can I email Ann Moss?
  answer: '{"page": "customers", "sort": "none", "show": "Email", "calc": "list"}'
  written: true
- input: What is the phone number of Ann Moss?
  answer: '{"page": "customers", "sort": "none", "show": "Phone", "calc": "list"}'
  written: true
- input: What number can I call Li Wong on?
  answer: '{"page": "customers", "sort": "none", "show": "Phone", "calc": "list"}'
  written: true
- input: How many customers do we have?
  answer: '{"page": "customers", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many customers are named Reed?
  answer: '{"page": "customers", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many reviews are Not Approved?
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Number of reviews with status "Pending"?
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many reviews mention "soft"?
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many 5 star reviews has the Moss Hoodie?
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Count the reviews written in March 2022.
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many reviews are waiting for approval?
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many reviews complain about the zipper?
  answer: '{"page": "reviews", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Average rating of the Oak Cap?
  answer: '{"page": "reviews", "sort": "none", "show": "Stars", "calc": "average"}'
  written: true
- input: How many stars does the Pine Jacket get on average?
  answer: '{"page": "reviews", "sort": "none", "show": "Stars", "calc": "average"}'
  written: true
- input: How many stars did review 272 give?
  answer: '{"page": "reviews", "sort": "none", "show": "Stars", "calc": "list"}'
  written: true
- input: What rating did Tom give the Pine Jacket?
  answer: '{"page": "reviews", "sort": "none", "show": "Stars", "calc": "list"}'
  written: true
- input: Who gave the Moss Hoodie 2 stars or less?
  answer: '{"page": "reviews", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Which customers are unhappy with the sizing of the Oak Cap?
  answer: '{"page": "reviews", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Nicknames of reviewers who praise the fabric?
  answer: '{"page": "reviews", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Who wrote review 225?
  answer: '{"page": "reviews", "sort": "none", "show": "Customer", "calc": "list"}'
  written: true
- input: Which product is review 205 about?
  answer: '{"page": "reviews", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: Which products did Tom review?
  answer: '{"page": "reviews", "sort": "none", "show": "Product", "calc": "list"}'
  written: true
- input: What is the status of review 277?
  answer: '{"page": "reviews", "sort": "none", "show": "Status", "calc": "list"}'
  written: true
- input: Who wrote the latest review of the Moss Hoodie?
  answer: '{"page": "reviews", "sort": "newest", "show": "Customer", "calc": "list"}'
  written: true
- input: Rating in the most recent review of the Pine Jacket?
  answer: '{"page": "reviews", "sort": "newest", "show": "Stars", "calc": "list"}'
  written: true
- input: Which product has the most reviews?
  answer: '{"page": "reviews", "sort": "most often", "show": "Product", "calc": "list"}'
  written: true
- input: Which item got the most 1 star reviews?
  answer: '{"page": "reviews", "sort": "most often", "show": "Product", "calc": "list"}'
  written: true
- input: Top 3 search terms?
  answer: '{"page": "search terms", "sort": "highest", "show": "Search Query", "calc": "list"}'
  written: true
- input: What do people search for most?
  answer: '{"page": "search terms", "sort": "highest", "show": "Search Query", "calc": "list"}'
  written: true
- input: Which search term has the most uses?
  answer: '{"page": "search terms", "sort": "highest", "show": "Search Query", "calc": "list"}'
  written: true
- input: Which query returns the most results?
  answer: '{"page": "search terms", "sort": "highest", "show": "Search Query", "calc": "list"}'
  written: true
- input: What is the least used search term?
  answer: '{"page": "search terms", "sort": "lowest", "show": "Search Query", "calc": "list"}'
  written: true
- input: How many times was "oak cap" searched?
  answer: '{"page": "search terms", "sort": "none", "show": "Uses", "calc": "list"}'
  written: true
- input: How many uses has the search term "scarf"?
  answer: '{"page": "search terms", "sort": "none", "show": "Uses", "calc": "list"}'
  written: true
- input: How many results does the search "oak cap" return?
  answer: '{"page": "search terms", "sort": "none", "show": "Results", "calc": "list"}'
  written: true
- input: Number of hits for the search term "scarf"?
  answer: '{"page": "search terms", "sort": "none", "show": "Results", "calc": "list"}'
  written: true
- input: Which search terms have no results?
  answer: '{"page": "search terms", "sort": "none", "show": "Search Query", "calc": "list"}'
  written: true
- input: How many search terms are there?
  answer: '{"page": "search terms", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: How many search terms were used over 213 times?
  answer: '{"page": "search terms", "sort": "none", "show": "records", "calc": "count"}'
  written: true
- input: Which item sold most in August 2023?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: Best-selling product in 2022 by units sold?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: What were the top 3 sellers of 2022?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: What was our best seller in 2022, by quantity?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: Name the second best-selling product of 2022.
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: All-time bestseller?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: Which product sold least in August 2023?
  answer: '{"page": "bestsellers", "sort": "lowest", "show": "Product", "calc": "list"}'
  written: true
- input: How many Moss Hoodie were sold in May 2021?
  answer: '{"page": "bestsellers", "sort": "none", "show": "Quantity", "calc": "sum"}'
  written: true
- input: How many units did we sell in March 2022?
  answer: '{"page": "bestsellers", "sort": "none", "show": "Quantity", "calc": "sum"}'
  written: true
- input: Lifetime units ordered of the Pine Jacket?
  answer: '{"page": "bestsellers", "sort": "none", "show": "Quantity", "calc": "sum"}'
  written: true
- input: How many units did the top seller of August 2023 sell?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Quantity", "calc": "list"}'
  written: true
- input: Delete the review of the Oak Cap.
  answer: '{"page": "other", "sort": "none", "show": "records", "calc": "list"}'
  written: true
- input: Change the price of the Oak Cap to $238.
  answer: '{"page": "other", "sort": "none", "show": "records", "calc": "list"}'
  written: true
- input: Cancel order 000000062.
  answer: '{"page": "other", "sort": "none", "show": "records", "calc": "list"}'
  written: true
- input: What is the weather today?
  answer: '{"page": "other", "sort": "none", "show": "records", "calc": "list"}'
  written: true
- input: Which product did we sell the most of in Q2 2022?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: What was the most popular product in June 2021?
  answer: '{"page": "bestsellers", "sort": "highest", "show": "Product", "calc": "list"}'
  written: true
- input: Which customer has the most canceled orders?
  answer: '{"page": "orders", "sort": "most often", "show": "Customer", "calc": "list"}'
  written: true
nearest_examples: 6
tools:
  allow: []
decoding:
  temperature: 0.0
  max_tokens: 80
  answer_schema:
    type: object
    properties:
      page:
        type: string
        enum:
        - orders
        - invoices
        - products
        - customers
        - reviews
        - search terms
        - bestsellers
        - other
      sort:
        type: string
        enum:
        - newest
        - oldest
        - none
        - highest
        - lowest
        - most often
        - least often
        - most spent
      show:
        type: string
        enum:
        - Grand Total
        - records
        - Customer
        - Status
        - Date
        - Product
        - Quantity
        - Shipping
        - Email
        - SKU
        - ID
        - Order
        - Price
        - Phone
        - Stars
        - Search Query
        - Uses
        - Results
      calc:
        type: string
        enum:
        - list
        - count
        - sum
        - average
    required:
    - page
    - sort
    - show
    - calc
    additionalProperties: false
