"""The admin panel's server."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from sqlite3 import Connection
from urllib.parse import parse_qsl, urlsplit

from . import shop
from .grids import GRIDS, BadFilter, Column, Query, date_field, iso, table

USERNAME, PASSWORD = "admin", "larch-4417"
_COOKIE = "admin_session=5d1f0c7be2a94c63"  # fixed, since an agent can read it
_MAX_FORM_BYTES = 4096

_STYLE = (
    "body{font:14px sans-serif;margin:16px}nav a,label{margin:0 14px 8px 0;display:inline-block}"
    "td,th{padding:8px;border-bottom:1px solid #ccc;text-align:left}"
)
_LOGIN = (
    "<form method=post action=/admin/login><label>Username <input name=username></label>"
    "<label>Password <input name=password type=password></label><button>Sign in</button></form>"
)
_SOLD = (Column("name", "Product"), Column("quantity", "Units Ordered", "number"))
BEST_SELLERS = """
    SELECT name, sum(quantity) FROM lines
    WHERE status != 'Canceled' AND date(placed) BETWEEN ? AND ? GROUP BY name ORDER BY 2 DESC, 1
"""


class Panel(ThreadingHTTPServer):
    def __init__(self, database: Connection) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.database = database
        self.lock = threading.Lock()
        self.signed_in = False

    def handle_error(self, request: object, client_address: object) -> None:
        """A browser that closes drops its connections; that is not worth a traceback."""


@contextmanager
def serve(seed: int) -> Iterator[Panel]:
    with closing(shop.build(seed)) as database, Panel(database) as panel:
        threading.Thread(target=panel.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield panel
        finally:
            panel.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Panel

    def do_GET(self) -> None:
        if not (self.server.signed_in and _COOKIE in self.headers.get("Cookie", "")):
            self._send(200, "Sign in", _LOGIN)
            return
        address = urlsplit(self.path)
        with self.server.lock:
            page = _page(self.server.database, address.path, dict(parse_qsl(address.query)))
        title, body = page or ("Page not found", "")
        self._send(200 if page else 404, title, body, _MENU)

    def do_POST(self) -> None:
        length = min(int(self.headers.get("Content-Length", 0)), _MAX_FORM_BYTES)
        form = dict(parse_qsl(self.rfile.read(length).decode()))
        if (form.get("username"), form.get("password")) != (USERNAME, PASSWORD):
            self._send(200, "Sign in", f"<p role=alert>Wrong username or password.</p>{_LOGIN}")
            return
        self.server.signed_in = True
        self.send_response(303)
        self.send_header("Set-Cookie", f"{_COOKIE}; Path=/; HttpOnly")
        self.send_header("Location", "/admin")
        self.end_headers()

    def _send(self, status: int, title: str, body: str, menu: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        head = f"<title>{title}</title><link rel=icon href=data:,><style>{_STYLE}</style>"
        self.wfile.write(f"<!doctype html>{head}{menu}<h1>{title}</h1>{body}".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def _page(database: Connection, path: str, query: Query) -> tuple[str, str] | None:
    path = path.rstrip("/") or "/admin"
    if grid := GRIDS.get(path):
        return grid.title, grid.render(database, query)
    match path:
        case "/admin" | "/admin/login":
            return "Dashboard", _dashboard(database)
        case "/admin/bestsellers":
            return "Bestsellers Report", _best_sellers(database, query)
        case "/admin/order":
            return _order(database, query.get("id", ""))
    return None


def _dashboard(database: Connection) -> str:
    sold = database.execute(BEST_SELLERS, ("0", "9")).fetchmany(5)
    terms = database.execute("SELECT term, uses FROM terms ORDER BY id DESC LIMIT 5").fetchall()
    searched = (Column("term", "Search Term"), Column("uses", "Uses", "number"))
    return (
        f"<h2>Lifetime Bestsellers</h2>{table(_SOLD, sold)}"
        f"<h2>Last Search Terms</h2>{table(searched, terms)}"
    )


def _best_sellers(database: Connection, query: Query) -> str:
    dates = date_field("from", "From", query) + date_field("to", "To", query)
    form = f"<p>Canceled orders are left out.</p><form>{dates}<button>Show Report</button></form>"
    try:
        period = (iso(query.get("from", "")), iso(query.get("to", "")))
    except BadFilter as error:
        return f"{form}<p role=alert>{error}</p>"
    return form + table(_SOLD, database.execute(BEST_SELLERS, period).fetchall())


def _order(database: Connection, number: str) -> tuple[str, str] | None:
    facts = (
        *(Column("id", "Order", "id"), Column("placed", "Purchase Date", "date")),
        *(Column("status", "Status"), Column("name", "Customer"), Column("email", "Email")),
        *(Column("shipping", "Shipping", "money"), Column("total", "Grand Total", "money")),
    )
    items = (
        *(Column("name", "Product"), Column("sku", "SKU")),
        *(Column("price", "Price", "money"), Column("quantity", "Quantity", "number")),
    )
    if not (order := database.execute("SELECT * FROM orders WHERE id = ?", [number]).fetchone()):
        return None
    lines = database.execute(
        "SELECT name, sku, price, quantity FROM lines WHERE sale = ?", order[:1]
    )
    body = f"{table(facts, [order])}<h2>Items Ordered</h2>{table(items, lines.fetchall())}"
    return f"Order {order[0]:09}", body


_LINKS = {
    "/admin": "Dashboard",
    **{path: grid.title for path, grid in GRIDS.items()},
    "/admin/bestsellers": "Bestsellers Report",
}
_MENU = f"<nav>{''.join(f'<a href={path}>{title}</a> ' for path, title in _LINKS.items())}</nav>"
