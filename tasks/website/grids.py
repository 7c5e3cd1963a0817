"""The admin panel's tables: filtered, sorted and paged."""

import math
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any, Literal
from urllib.parse import urlencode

from .shop import ORDER_STATUSES, REVIEW_STATUSES

type Query = Mapping[str, str]

PAGE_SIZES = ("20", "50", "100", "200")


class BadFilter(Exception):
    """Shown in place of the table."""


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    kind: Literal["text", "number", "id", "order", "money", "date"] = "text"
    choices: Sequence[str] = ()

    def cell(self, value: Any) -> str:
        match self.kind:
            case "money":
                return f"${value / 100:,.2f}"
            case "date":
                return datetime.fromisoformat(value).strftime("%b %d, %Y %I:%M %p")
            case "order":
                return f'<a href="/admin/order?id={value}">{value:09}</a>'
            case "id":
                return f"{value:09}"
        return escape(str(value))

    def controls(self, query: Query) -> str:
        if self.choices:
            return select(self.key, self.title, ("", *self.choices), query)
        if self.kind == "date":
            ends = ("from", "to")
            return "".join(date_field(f"{self.key}_{e}", f"{self.title} {e}", query) for e in ends)
        return "" if self.kind == "money" else field(self.key, self.title, query)

    def keeps(self, value: Any, query: Query) -> bool:
        if self.kind == "date":
            first, last = (query.get(f"{self.key}_{end}") for end in ("from", "to"))
            day = str(value)[:10]
            return (not first or iso(first) <= day) and (not last or day <= iso(last))
        if not (wanted := query.get(self.key, "").strip().casefold()):
            return True
        if self.kind == "text" and not self.choices:
            return wanted in str(value).casefold()
        return wanted.lstrip("0") == str(value).casefold().lstrip("0")


@dataclass(frozen=True)
class Grid:
    title: str
    source: str
    columns: Sequence[Column]

    def render(self, shop: sqlite3.Connection, query: Query) -> str:
        controls = "".join(column.controls(query) for column in self.columns)
        controls += select("size", "Per page", PAGE_SIZES, query)
        form = f"<form>{controls}<button>Apply Filters</button></form>"
        try:
            rows = self._rows(shop, query)
        except BadFilter as error:
            return f"{form}<p role=alert>{error}</p>"
        size = int(query["size"] if query.get("size") in PAGE_SIZES else PAGE_SIZES[0])
        pages = max(1, math.ceil(len(rows) / size))
        page = next((n for n in range(1, pages + 1) if str(n) == query.get("page")), 1)
        steps = {"Previous": page - 1, "Next": page + 1}
        pager = " ".join(_link(t, query, page=str(n)) for t, n in steps.items() if 0 < n <= pages)
        heads = [self._head(column, query) for column in self.columns]
        body = table(self.columns, rows[(page - 1) * size : page * size], heads)
        return f"{form}<p>{len(rows)} records found. Page {page} of {pages}. {pager}</p>{body}"

    def _rows(self, shop: sqlite3.Connection, query: Query) -> list[Any]:
        keys = [column.key for column in self.columns]
        order = query["sort"] if query.get("sort") in keys else keys[0]
        direction = "DESC" if query.get("dir") == "desc" else "ASC"
        rows = shop.execute(
            f"SELECT {', '.join(keys)} FROM ({self.source}) ORDER BY {order} {direction}, 1"
        )
        return [
            row
            for row in rows
            if all(c.keeps(value, query) for c, value in zip(self.columns, row, strict=True))
        ]

    def _head(self, column: Column, query: Query) -> str:
        rising = query.get("sort") == column.key and query.get("dir") != "desc"
        direction = "desc" if rising else "asc"
        return _link(column.title, query, sort=column.key, dir=direction, page="1")


def table(columns: Sequence[Column], rows: Sequence[Any], heads: Sequence[str] = ()) -> str:
    head = "".join(f"<th>{text}</th>" for text in heads or [column.title for column in columns])
    body = "".join(
        "<tr>" + "".join(f"<td>{c.cell(v)}</td>" for c, v in zip(columns, row, strict=True))
        for row in rows
    )
    return f"<table><tr>{head}{body}</table>"


def field(name: str, label: str, query: Query, hint: str = "") -> str:
    value = escape(query.get(name, ""))
    return f'<label>{label} <input name={name} value="{value}" placeholder="{hint}"></label>'


def date_field(name: str, label: str, query: Query) -> str:
    return field(name, label, query, "MM/DD/YYYY")


def select(name: str, label: str, choices: Sequence[str], query: Query) -> str:
    options = "".join(
        f'<option value="{choice}"{" selected" * (choice == query.get(name))}>{choice or "Any"}'
        for choice in choices
    )
    return f'<label>{label} <select name={name} aria-label="{label}">{options}</select></label>'


def iso(typed: str) -> str:
    try:
        return datetime.strptime(typed.strip(), "%m/%d/%Y").date().isoformat()
    except ValueError:
        raise BadFilter("Enter each date as MM/DD/YYYY.") from None


def _link(text: str, query: Query, **changes: str) -> str:
    kept = {name: value for name, value in {**query, **changes}.items() if value}
    return f'<a href="?{escape(urlencode(kept))}">{text}</a>'


_ID = Column("id", "ID", "number")
_TOTAL = Column("total", "Grand Total", "money")
_CUSTOMER = Column("name", "Customer")

GRIDS = {
    "/admin/orders": Grid(
        "Orders",
        "SELECT * FROM orders",
        [
            Column("id", "Order", "order"),
            Column("placed", "Purchase Date", "date"),
            _CUSTOMER,
            _TOTAL,
            Column("status", "Status", choices=ORDER_STATUSES),
        ],
    ),
    "/admin/invoices": Grid(
        "Invoices",
        "SELECT invoices.id, sale, name, total FROM invoices JOIN orders ON orders.id = sale",
        [Column("id", "Invoice", "id"), Column("sale", "Order", "order"), _CUSTOMER, _TOTAL],
    ),
    "/admin/products": Grid(
        "Products",
        "SELECT * FROM products",
        [
            _ID,
            Column("name", "Name"),
            Column("sku", "SKU"),
            Column("price", "Price", "money"),
            Column("quantity", "Quantity", "number"),
        ],
    ),
    "/admin/customers": Grid(
        "Customers",
        "SELECT * FROM customers",
        [_ID, Column("name", "Name"), Column("email", "Email"), Column("phone", "Phone")],
    ),
    "/admin/reviews": Grid(
        "Reviews",
        "SELECT reviews.*, name FROM reviews JOIN products ON products.id = product",
        [
            _ID,
            Column("created", "Created", "date"),
            Column("status", "Status", choices=REVIEW_STATUSES),
            Column("stars", "Stars", "number"),
            Column("nickname", "Nickname"),
            Column("text", "Review"),
            Column("name", "Product"),
        ],
    ),
    "/admin/search-terms": Grid(
        "Search Terms",
        "SELECT * FROM terms",
        [
            _ID,
            Column("term", "Search Query"),
            Column("results", "Results", "number"),
            Column("uses", "Uses", "number"),
        ],
    ),
}
