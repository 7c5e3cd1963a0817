"""Answers each question from the panel's pages, through the browser tools."""

import calendar
import json
import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

import harness_search as hs

from .panel import PASSWORD, USERNAME

type Row = dict[str, str]


def solve(question: str, call: hs.CallTool) -> str:
    admin = Admin(call)
    admin.sign_in()
    return reply(admin.answer(question))


def reply(values: list[Any]) -> str:
    return json.dumps(
        {
            "task_type": "retrieve",
            "status": "SUCCESS" if values else "NOT_FOUND_ERROR",
            "retrieved_data": values or None,
            "error_details": None if values else "No record matches.",
        }
    )


class Admin:
    def __init__(self, call: hs.CallTool) -> None:
        self.call = call

    def sign_in(self) -> None:
        self.submit("", {"Username": USERNAME, "Password": PASSWORD}, "Sign in")

    def submit(self, page: str, fields: Row, button: str) -> None:
        self.call("browser_navigate", url=f"/admin/{page}")
        index = {e.get("text"): e["index"] for e in self.call("browser_get_state")["elements"]}
        for label, text in fields.items():
            self.call("browser_type", index=index[label], text=text)
        self.call("browser_click", index=index[button])

    def read(self, page: str, /, **query: object) -> str:
        self.call("browser_navigate", url=f"/admin/{page}?{urlencode(query)}")
        return str(self.call("browser_get_content"))

    def rows(self, page: str, /, **query: object) -> list[Row]:
        """Every row of a grid, from all its pages."""
        texts = [self.read(page, size=100, **query)]
        pages = int(re.findall(r"Page 1 of (\d+)", texts[0])[0])
        texts += [self.read(page, size=100, page=n, **query) for n in range(2, pages + 1)]
        return [row for text in texts for row in _table(text)]

    def answer(self, question: str) -> list[Any]:
        methods: dict[str, Callable[..., list[Any]]] = {
            r"(?:(\d) )?best-selling products? of (.+), by": self._best_sellers,
            r"(\d) most used search": self._search_terms,
            r'reviews mention "(.+)"': lambda word: [len(self.rows("reviews", text=word))],
            r'have the status "(.+)"': lambda status: [len(self.rows("reviews", status=status))],
            r"reviews were written in (.+)\?": self._reviews_in,
            r"reviews of the (.+) with (\d) or (\d) stars .* of: (.+)\.": self._opinions,
            r"absolute difference .* the (\d) newest": self._difference,
            r"the (\d) newest (\w+) orders add": lambda n, status: [str(self._paid(n, status))],
            r"units were sold in the (\d) newest (\w+)": self._units_sold,
            r"What is the (.+) of the (newest|oldest) (\w+) order": self._order_fact,
            r"invoice (\d+)": lambda n: [r["Grand Total"] for r in self.rows("invoices", id=n)],
            r"Give the (names|SKUs) .* exactly (\d)": self._units_left,
            r"phone number is \+1 (.+)\.": self._customer,
            r"most canceled orders of (.+)\?": self._most_cancellations,
        }
        for pattern, method in methods.items():
            if match := re.search(pattern, question):
                return method(*match.groups())
        raise ValueError(f"unknown kind of question: {question}")

    def _best_sellers(self, count: str | None, period: str) -> list[Any]:
        first, last = _days(period)
        self.submit("bestsellers", {"From": first, "To": last}, "Show Report")
        rows = _table(self.call("browser_get_content"))
        return [row["Product"] for row in rows[: int(count or 1)]]

    def _search_terms(self, count: str) -> list[Any]:
        rows = self.rows("search-terms", sort="uses", dir="desc")
        return [row["Search Query"] for row in rows[: int(count)]]

    def _reviews_in(self, period: str) -> list[Any]:
        first, last = _days(period)
        return [len(self.rows("reviews", created_from=first, created_to=last))]

    def _opinions(self, product: str, low: str, high: str, aspects: str) -> list[Any]:
        rows = self.rows("reviews", name=product)
        text = " ".join(row["Review"] for row in rows if row["Stars"] in (low, high))
        return [aspect for aspect in aspects.split(", ") if aspect in text]

    def _orders(self, count: str, status: str, direction: str = "desc") -> list[Row]:
        return _table(self.read("orders", status=status, sort="placed", dir=direction))[
            : int(count)
        ]

    def _paid(self, count: str, status: str) -> Decimal:
        totals = (re.sub("[$,]", "", row["Grand Total"]) for row in self._orders(count, status))
        return sum(map(Decimal, totals), Decimal())

    def _difference(self, count: str) -> list[Any]:
        return [str(abs(self._paid(count, "canceled") - self._paid(count, "complete")))]

    def _units_sold(self, count: str, status: str) -> list[Any]:
        pages = [self.read("order", id=row["Order"]) for row in self._orders(count, status)]
        items = [row for page in pages for row in _table(page.partition("Items Ordered")[2])]
        return [sum(int(item["Quantity"]) for item in items)]

    def _order_fact(self, fact: str, age: str, status: str) -> list[Any]:
        [listed] = self._orders("1", status, "desc" if age == "newest" else "asc")
        [order] = _table(self.read("order", id=listed["Order"]).partition("Items Ordered")[0])
        day = datetime.strptime(order["Purchase Date"], "%b %d, %Y %I:%M %p").date()
        facts = {
            "order number": order["Order"],
            "customer name": order["Customer"],
            "customer email": order["Email"],
            "grand total": order["Grand Total"],
        }
        return [facts.get(fact, str(day))]

    def _units_left(self, wanted: str, left: str) -> list[Any]:
        title = "Name" if wanted == "names" else "SKU"
        return [row[title] for row in self.rows("products", quantity=left)]

    def _customer(self, phone: str) -> list[Any]:
        rows = self.rows("customers", phone=phone.replace("-", ""))
        return [row[title] for row in rows for title in ("Name", "Email")]

    def _most_cancellations(self, period: str) -> list[Any]:
        first, last = ("", "") if period == "all time" else _days(period)
        rows = self.rows("orders", status="Canceled", placed_from=first, placed_to=last)
        counts = Counter(row["Customer"] for row in rows)
        return [name for name, count in counts.items() if count == max(counts.values())]


def _table(text: str) -> list[Row]:
    head, *rows = (line.split("\t") for line in text.splitlines() if "\t" in line)
    return [dict(zip(head, row, strict=True)) for row in rows]


def _days(period: str) -> tuple[str, str]:
    """The first and last day of "2022" or "March 2022", as the forms take them."""
    if period.isdigit():
        return f"01/01/{period}", f"12/31/{period}"
    start = datetime.strptime(period, "%B %Y")
    end = start.replace(day=calendar.monthrange(start.year, start.month)[1])
    return f"{start:%m/%d/%Y}", f"{end:%m/%d/%Y}"
