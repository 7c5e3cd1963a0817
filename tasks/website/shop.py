"""A seeded shop in SQLite. Money is in cents, and dates are ISO text."""

# ruff: noqa: SIM905 - a list literal would take a line for each word

import random
import sqlite3
from datetime import datetime, timedelta

YEARS = (2021, 2022, 2023)
ORDER_STATUSES = ("Complete", "Canceled", "Pending", "Processing", "Closed")
REVIEW_STATUSES = ("Approved", "Pending", "Not Approved")
REVIEW_WORDS = ("disappointed", "satisfied", "decent", "excellent", "gift", "returned", "hiking")
ASPECTS = ("colour", "delivery", "fabric", "price", "sizing", "stitching", "warmth", "zipper")

_FIRST = "Ada Bruno Chloe Dmitri Elena Farid Grace Hugo Imani Jonas Keiko Liam Maya Noor".split()
_LAST = "Abbott Berger Castillo Duval Eriksen Fontaine Garcia Haddad Ito Jansen Kowalski".split()
_LINES = "Alder Boreal Cinder Dune Ember Fjord Glacier Heron Indigo Juniper Kestrel Larch".split()
_KINDS = "Jacket Hoodie Parka Vest Pullover Anorak Fleece".split()
_PRAISE = ("The {} is just right.", "I love the {}.", "Full marks for the {}.")
_COMPLAINTS = ("The {} let me down.", "I could not live with the {}.", "Pity about the {}.")
_REMARKS = {
    "disappointed": "I have been disappointed by other shops before.",
    "satisfied": "I am not easily satisfied.",
    "decent": "I was after something decent for the weekend.",
    "excellent": "A friend had told me that this brand was excellent.",
    "gift": "It was a gift for my brother.",
    "returned": "I returned my last one from another shop.",
    "hiking": "I bought it for hiking in the autumn.",
}
_SCHEMA = """
CREATE TABLE products (id INTEGER PRIMARY KEY, name, sku, price, quantity);
CREATE TABLE customers (id INTEGER PRIMARY KEY, name, email, phone);
CREATE TABLE sales (id INTEGER PRIMARY KEY, customer, placed, status, shipping);
CREATE TABLE items (sale, product, quantity);
CREATE TABLE invoices (id INTEGER PRIMARY KEY, sale);
CREATE TABLE reviews (id INTEGER PRIMARY KEY, product, created, status, stars, nickname, text);
CREATE TABLE terms (id INTEGER PRIMARY KEY, term, results, uses);
CREATE INDEX items_of_sale ON items (sale);
CREATE VIEW lines AS
  SELECT sale, placed, status, name, sku, price, items.quantity AS quantity
  FROM items JOIN products ON products.id = product JOIN sales ON sales.id = sale;
CREATE VIEW orders AS
  SELECT sales.id AS id, placed, status, name, email, shipping,
    shipping + (SELECT sum(price * quantity) FROM lines WHERE sale = sales.id) AS total
  FROM sales JOIN customers ON customers.id = customer;
"""


def build(seed: int) -> sqlite3.Connection:
    rng = random.Random(f"shop {seed}")
    shop = sqlite3.connect(":memory:", check_same_thread=False)
    shop.executescript(_SCHEMA)

    def add(table: str, *row: object) -> None:
        shop.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    names = rng.sample([f"{line} {kind}" for line in _LINES for kind in _KINDS], 72)
    for number, name in enumerate(names, 1):
        left = rng.randrange(6) if number % 5 == 0 else rng.randint(6, 150)
        sku = f"{name[:2].upper()}-{1000 + number * 7}"
        add("products", number, name, sku, rng.randint(36, 240) * 50, left)
    people = rng.sample([(first, last) for first in _FIRST for last in _LAST], 60)
    phones = rng.sample(range(2_000_000, 9_000_000), 60)
    for number, ((first, last), phone) in enumerate(zip(people, phones, strict=True), 1):
        email = f"{first}.{last}{rng.randrange(99)}@example.com".lower()
        add("customers", number, f"{first} {last}", email, f"555{phone}")
    # Numbers do not follow dates, so that the newest order is not simply the last.
    for number, placed in enumerate(_moments(rng, 310), 1):
        status = rng.choices(ORDER_STATUSES, (45, 35, 8, 6, 6))[0]
        add("sales", number, _skewed(rng, 60), placed, status, rng.choice((500, 1000, 1500)))
        for product in sorted({_skewed(rng, 72) for _ in range(rng.randint(1, 4))}):
            add("items", number, product, rng.randint(1, 4))
        if status in ("Complete", "Closed"):
            add("invoices", None, number)
    for created in _moments(rng, 350):
        stars = rng.randint(1, 5)
        status = rng.choices(REVIEW_STATUSES, (80, 13, 7))[0]
        review = (rng.randint(1, 72), created, status, stars, rng.choice(_FIRST))
        add("reviews", None, *review, _review_text(rng, stars))
    terms = rng.sample([*names, *_LINES, *_KINDS], 45)
    for term, uses in zip(terms, rng.sample(range(1, 1500), 45), strict=True):
        add("terms", None, term.lower(), rng.randrange(40), uses)
    return shop


def _skewed(rng: random.Random, count: int) -> int:
    """An id, some being much more popular than others. 37 scatters those through the table."""
    return int(count * rng.random() ** 2) * 37 % count + 1


def _moments(rng: random.Random, count: int) -> list[str]:
    minutes = rng.sample(range(len(YEARS) * 365 * 24 * 60), count)
    return [str(datetime(YEARS[0], 1, 1) + timedelta(minutes=minute)) for minute in minutes]


def _review_text(rng: random.Random, stars: int) -> str:
    forms = _PRAISE if stars > 3 else _COMPLAINTS if stars < 3 else ("The {} will do.",)
    opinions = [rng.choice(forms).format(a) for a in rng.sample(ASPECTS, rng.randint(1, 2))]
    remarks = [_REMARKS[word] for word in rng.sample(REVIEW_WORDS, 2)]
    return " ".join(remarks + opinions)
