"""A solution that knows only the request and the agent's tools."""

import json
import re
from itertools import count
from typing import Any

import harness_search as hs


def solve(request: str, call: hs.CallTool) -> str:
    def ask(tool: str, **arguments: Any) -> Any:
        return json.loads(call(tool, **arguments))

    def read(file: str) -> str:
        return str(call("terminal", command=f"cat {file}")).strip()

    low = []
    for page in count(1):
        products = ask("shop_products_list", page=page, per_page=100)
        if not products:
            break
        for product in products:
            product |= {entry["key"]: entry["value"] for entry in product["meta_data"]}
            if product["stock_quantity"] < int(product["stock_threshold"]):
                low.append(product)

    [title] = re.findall(r'"(.+?)"', request)
    book = next(book for book in ask("list_spreadsheets") if book["title"] == title)
    [sheet] = ask("list_sheets", spreadsheet_id=book["id"])
    where = {"spreadsheet_id": book["id"], "sheet": sheet}
    existing = ask("get_sheet_data", **where)["values"]
    listed = {row[2] for row in existing}
    fields = ("id", "name", "sku", "stock_quantity", "stock_threshold", "supplier_name")
    rows = [[p[field] for field in fields] + ["", ""] for p in low if p["sku"] not in listed]
    call("update_cells", **where, range=f"A{len(existing) + 1}:H", data=rows)

    call("login", **json.loads(read("mail_account.json")))
    manager, template = read("purchasing_manager.txt"), read("email_template.txt")
    for product in low:
        text = template.format(
            product_name=product["name"],
            sku=product["sku"],
            current_stock=product["stock_quantity"],
            safety_threshold=product["stock_threshold"],
            supplier_name=product["supplier_name"],
            spreadsheet_link=book["url"],
        )
        subject, body = text.removeprefix("Subject: ").split("\n\n", 1)
        call("send_email", to=manager, subject=subject, body=body)
    return f"Recorded and reported {len(low)} products."
