import json
from pathlib import Path

SPREADSHEET_TITLE = "Stock Alerts"
PAGE_SIZE = 100


def send_stock_alerts() -> str:
    """Add each low-stock product to the spreadsheet and email the manager about it."""
    manager = Path("purchasing_manager.txt").read_text().strip()
    template = Path("email_template.txt").read_text()
    account = json.loads(Path("mail_account.json").read_text())
    call_tool("login", email=account["email"], password=account["password"])

    spreadsheet = find_spreadsheet(SPREADSHEET_TITLE)
    alerts = find_alerts(list_products())
    added = append_new_alerts(spreadsheet["id"], alerts)
    for alert in alerts:
        subject, body = fill_email(template, {**alert, "spreadsheet_link": spreadsheet["url"]})
        call_tool("send_email", to=manager, subject=subject, body=body)
    return (
        f"Found {len(alerts)} low-stock products: added {added} to the spreadsheet "
        f"({len(alerts) - added} already listed) and emailed {manager} about each."
    )


def fetch_json(tool_name, **arguments):
    """Call one of the task's tools and parse the JSON text that it returns."""
    return json.loads(call_tool(tool_name, **arguments))


def list_products():
    """Return the products from every page of the shop's catalogue."""
    products = []
    page = 1
    while True:
        batch = fetch_json("shop_products_list", page=page, per_page=PAGE_SIZE)
        products.extend(batch)
        if len(batch) < PAGE_SIZE:
            return products
        page += 1


def find_alerts(products):
    """Describe each product whose stock is strictly below its own threshold.

    An alert's keys are the template's placeholders, and the sheet's headings in snake case.
    """
    alerts = []
    for product in products:
        metadata = {entry["key"]: entry["value"] for entry in product["meta_data"]}
        stock = product["stock_quantity"]
        threshold = metadata.get("stock_threshold")
        if stock is None or not threshold or stock >= int(threshold):
            continue
        alerts.append({
            "product_id": product["id"],
            "product_name": product["name"],
            "sku": product["sku"],
            "current_stock": stock,
            "safety_threshold": int(threshold),
            "supplier_name": metadata.get("supplier_name", ""),
            "supplier_id": metadata.get("supplier_id", ""),
            "supplier_contact": metadata.get("supplier_contact", ""),
        })
    return alerts


def find_spreadsheet(title):
    """Return the drive's spreadsheet that has exactly this title."""
    for spreadsheet in fetch_json("list_spreadsheets"):
        if spreadsheet["title"] == title:
            return spreadsheet
    raise ValueError(f"No spreadsheet is called {title!r}.")


def append_new_alerts(spreadsheet_id, alerts):
    """Add a row for each alert whose SKU is not yet listed, and return how many were added."""
    sheet = fetch_json("list_sheets", spreadsheet_id=spreadsheet_id)[0]
    rows = fetch_json("get_sheet_data", spreadsheet_id=spreadsheet_id, sheet=sheet)["values"]
    columns = [heading.strip().lower().replace(" ", "_") for heading in rows[0]]
    listed_skus = {dict(zip(columns, row)).get("sku") for row in rows[1:]}
    new_rows = [
        [alert.get(column, "") for column in columns]
        for alert in alerts
        if alert["sku"] not in listed_skus
    ]
    if new_rows:
        last_column = chr(ord("A") + len(columns) - 1)
        cells = f"A{len(rows) + 1}:{last_column}{len(rows) + len(new_rows)}"
        call_tool(
            "update_cells", spreadsheet_id=spreadsheet_id, sheet=sheet, range=cells, data=new_rows
        )
    return len(new_rows)


def fill_email(template, fields):
    """Return the subject and the body from a template whose first line is "Subject: ..."."""
    text = template
    for name, value in fields.items():
        text = text.replace("{" + name + "}", str(value))
    subject_line, body = text.split("\n", 1)
    return subject_line.removeprefix("Subject:").strip(), body.strip()
