"""Seventeen kinds of question. Each yields all it can ask, with answers computed by SQL."""

import calendar
import random
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import product
from sqlite3 import Connection
from typing import Any

from .panel import BEST_SELLERS
from .shop import ASPECTS, ORDER_STATUSES, REVIEW_STATUSES, REVIEW_WORDS, YEARS

type Questions = Iterator[tuple[str, list[Any]]]

_MONTHS = {
    f"{calendar.month_name[month]} {year}": f"{year}-{month:02}"
    for year, month in product(YEARS, range(1, 13))
}
_LATEST = "SELECT * FROM orders WHERE status = ? ORDER BY placed DESC LIMIT ?"


def _column(shop: Connection, sql: str, *values: object) -> list[Any]:
    return [row[0] for row in shop.execute(sql, values)]


def _dollars(cents: int) -> str:
    return f"{cents / 100:.2f}"


def _top(rows: list[Any], count: int) -> list[Any]:
    """The leaders' names; none if a tie makes them uncertain."""
    clear = len(rows) > count and rows[count - 1][1] > rows[count][1]
    return [name for name, _ in rows[:count]] if clear else []


def best_sellers_of_year(shop: Connection) -> Questions:
    for year, count in product(YEARS, range(2, 7)):
        rows = shop.execute(BEST_SELLERS, (f"{year}-01-01", f"{year}-12-31")).fetchall()
        yield f"What were the {count} best-selling products of {year}, by units?", _top(rows, count)


def best_seller_of_month(shop: Connection) -> Questions:
    for name, month in _MONTHS.items():
        rows = shop.execute(BEST_SELLERS, (f"{month}-01", f"{month}-31")).fetchall()
        yield f"What was the best-selling product of {name}, by units?", _top(rows, 1)


def search_terms(shop: Connection) -> Questions:
    for count in range(2, 6):
        terms = _column(shop, "SELECT term FROM terms ORDER BY uses DESC LIMIT ?", count)
        yield f"What are the {count} most used search terms?", terms


def reviews_by_word(shop: Connection) -> Questions:
    for word in REVIEW_WORDS:
        count = _column(shop, "SELECT count(*) FROM reviews WHERE instr(text, ?)", word)
        yield f'How many reviews mention "{word}"?', count


def reviews_by_status(shop: Connection) -> Questions:
    for status in REVIEW_STATUSES:
        count = _column(shop, "SELECT count(*) FROM reviews WHERE status = ?", status)
        yield f'How many reviews have the status "{status}"?', count


def reviews_by_period(shop: Connection) -> Questions:
    for name, month in _MONTHS.items():
        count = _column(shop, "SELECT count(*) FROM reviews WHERE instr(created, ?)", month)
        yield f"How many reviews were written in {name}?", count


def _opinions(verb: str, low: int, high: int, shop: Connection) -> Questions:
    sql = "SELECT text FROM reviews WHERE product = ? AND stars BETWEEN ? AND ?"
    for number, name in shop.execute("SELECT id, name FROM products").fetchall():
        text = " ".join(_column(shop, sql, number, low, high))
        yield (
            f"What do the reviews of the {name} with {low} or {high} stars {verb}? "
            f"Give all that apply of: {', '.join(ASPECTS)}.",
            [aspect for aspect in ASPECTS if aspect in text],
        )


def _order_at_end(age: str, direction: str, shop: Connection) -> Questions:
    for status in ORDER_STATUSES:
        sql = f"SELECT * FROM orders WHERE status = ? ORDER BY placed {direction}"
        number, placed, _, name, email, _, total = shop.execute(sql, [status]).fetchone()
        facts = {
            "order number": number,
            "purchase date (as YYYY-MM-DD)": str(datetime.fromisoformat(placed).date()),
            "customer name": name,
            "customer email": email,
            "grand total": _dollars(total),
        }
        for fact, value in facts.items():
            yield f"What is the {fact} of the {age} {status.lower()} order?", [value]


def _paid(shop: Connection, status: str, count: int) -> int:
    return sum(_column(shop, f"SELECT total FROM ({_LATEST})", status, count))


def payment_sum(shop: Connection) -> Questions:
    for status, count in product(ORDER_STATUSES[:3], range(2, 6)):
        question = f"What do the grand totals of the {count} newest {status.lower()} orders add to?"
        yield question, [_dollars(_paid(shop, status, count))]


def payment_difference(shop: Connection) -> Questions:
    for count in range(2, 7):
        yield (
            f"What is the absolute difference between the summed grand totals of the {count} "
            f"newest canceled orders and of the {count} newest complete orders?",
            [_dollars(abs(_paid(shop, "Canceled", count) - _paid(shop, "Complete", count)))],
        )


def units_sold(shop: Connection) -> Questions:
    sql = f"SELECT sum(quantity) FROM lines WHERE sale IN (SELECT id FROM ({_LATEST}))"
    for count in range(2, 6):
        units = _column(shop, sql, "Complete", count)
        yield f"How many units were sold in the {count} newest complete orders?", units


def invoice_total(shop: Connection) -> Questions:
    sql = "SELECT invoices.id, total FROM invoices JOIN orders ON orders.id = sale ORDER BY 1"
    for number, total in shop.execute(sql):
        yield f"What is the grand total of invoice {number:09}?", [_dollars(total)]


def units_left(shop: Connection) -> Questions:
    for (title, key), left in product({"names": "name", "SKUs": "sku"}.items(), range(6)):
        found = _column(shop, f"SELECT {key} FROM products WHERE quantity = ?", left)
        yield f"Give the {title} of the products whose units left are exactly {left}.", found


def customer_by_phone(shop: Connection) -> Questions:
    for name, email, phone in shop.execute("SELECT name, email, phone FROM customers"):
        yield _by_phone(phone), [name, email]


def _by_phone(phone: str) -> str:
    written = f"+1 {phone[:3]}-{phone[3:6]}-{phone[6:]}"
    return f"Give the name and the email of the customer whose phone number is {written}."


def most_cancellations(shop: Connection) -> Questions:
    sql = "SELECT name, count(*) FROM orders WHERE status = 'Canceled' AND placed LIKE ? GROUP BY 1"
    for period, start in {"of all time": "", **{f"of {year}": year for year in YEARS}}.items():
        counts = dict(shop.execute(sql, [f"{start}%"]))
        yield (
            f"Which customer has the most canceled orders {period}? If several tie, name them all.",
            [name for name, count in counts.items() if count == max(counts.values())],
        )


TEMPLATES: dict[str, Callable[[Connection], Questions]] = {
    "praise": partial(_opinions, "praise", 4, 5),
    "complaints": partial(_opinions, "complain about", 1, 2),
    "newest_order": partial(_order_at_end, "newest", "DESC"),
    "oldest_order": partial(_order_at_end, "oldest", "ASC"),
} | {
    template.__name__: template
    for template in (
        *(best_sellers_of_year, best_seller_of_month, search_terms, reviews_by_word),
        *(reviews_by_status, reviews_by_period, payment_sum, payment_difference, units_sold),
        *(invoice_total, units_left, customer_by_phone, most_cancellations),
    )
}


def draw(shop: Connection, rng: random.Random) -> Iterator[tuple[str, str, list[Any]]]:
    """Fifty of (template, question, answer), template by template. One has no answer."""
    for name in rng.sample(list(TEMPLATES), len(TEMPLATES)):
        answerable = [pair for pair in TEMPLATES[name](shop) if pair[1] not in ([], [0])]
        chosen = rng.sample(answerable, 2 if name == "best_sellers_of_year" else 3)
        if name == "customer_by_phone":  # no customer's number has a 9 after the area code
            chosen[-1] = _by_phone(f"5559{rng.randrange(10**6):06}"), []
        for question, answer in chosen:
            yield name, question, answer
