import json
import re
from collections import Counter
from contextlib import suppress

import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session, play

pytestmark = pytest.mark.needs_sandbox

TASK = hs.load_task("stock_alert")
CASES = {case.id: case for case in load_cases(TASK)}
SMALLEST, SMALL, MEDIUM, LARGEST = (CASES[f"stock-0{index}"] for index in (0, 1, 3, 9))

EVERY_ROW = "sheet lists every low product"
EVERY_EMAIL = "manager has an email for each low product"


def failed(case, **changed):
    """The checks that the reference fails when some of its calls are made differently.

    Each keyword names a tool, and gives a function of `call` and the reference's arguments.
    """

    def solution(request, call):
        def differently(name, /, **arguments):
            return changed[name](call, arguments) if name in changed else call(name, **arguments)

        with suppress(hs.ToolError):
            TASK.reference(request, differently)

    score = play(TASK, case, solution)
    assert score.value == (not score.failed_checks)
    return score.failed_checks


def misreading(change):
    """Lists the products as an agent would see them that reads each record as `change` does."""

    def list_products(call, arguments):
        products = json.loads(call("shop_products_list", **arguments))
        for product in products:
            [threshold] = [e for e in product["meta_data"] if e["key"] == "stock_threshold"]
            threshold["value"] = change(product["stock_quantity"], threshold["value"])
        return json.dumps(products)

    return list_products


def writing(change):
    def update_cells(call, arguments):
        call("update_cells", **arguments | {"data": change(arguments["data"])})

    return update_cells


def test_there_are_a_hundred_tools_on_three_servers():
    assert [len(toolset.specs()) for toolset in TASK.toolsets] == [3, 55, 15, 30]
    assert len(TASK.specs) == 103
    assert not any(spec.side_effects for spec in TASK.specs.values())


def test_every_split_has_every_size():
    counts = Counter((case.split, case.data["low"]) for case in CASES.values())
    assert Counter(counts.values()) == {2: 20, 6: 10}


@pytest.mark.parametrize(("seed", "index"), [(0, 0), (0, 9), (1, 24), (2, 46)])
def test_the_reference_passes_and_an_idle_agent_does_not(seed, index):
    task = hs.load_task(TASK, case_seed=seed)
    [case] = [case for case in load_cases(task) if case.id == f"stock-{index:02}"]
    assert play(task, case, task.reference).value == 1
    assert play(task, case, lambda *_: "Done.").value == 0


def test_worlds_repeat_and_hold_every_trap(tmp_path):
    for case in CASES.values():
        world = TASK.setup(case, tmp_path)
        low = [product for product in world.products if product.low]
        assert (len(low), len(world.products) - len(low)) == (case.data["low"], case.data["normal"])
        assert sum(product.stock >= 10 for product in low) >= 2
        assert any(product.stock == product.threshold for product in world.products)
    assert world == TASK.setup(case, tmp_path) != TASK.setup(SMALL, tmp_path)
    assert low != world.products[: len(low)]


def test_the_workspace_holds_no_service_state():
    with Session(TASK, SMALL) as session:
        files = {file.name for file in session.workspace.iterdir()}
    assert files == {"email_template.txt", "mail_account.json", "purchasing_manager.txt"}


def test_reading_only_the_default_page_fails():
    def first_page(call, arguments):
        return call("shop_products_list") if arguments["page"] == 1 else "[]"

    assert EVERY_ROW in failed(MEDIUM, shop_products_list=first_page)


def test_adding_rows_writes_nothing():
    def add_rows(call, arguments):
        where = {key: arguments[key] for key in ("spreadsheet_id", "sheet")}
        call("add_rows", **where, count=len(arguments["data"]))

    assert failed(SMALL, update_cells=add_rows) == [EVERY_ROW]


def test_comparing_thresholds_as_text_fails():
    as_text = misreading(lambda stock, limit: limit if str(stock) < limit else "0")
    assert EVERY_ROW in failed(LARGEST, shop_products_list=as_text)


def test_counting_stock_at_the_threshold_as_low_fails():
    at_most = misreading(lambda stock, limit: str(stock + 1) if stock == int(limit) else limit)
    assert failed(SMALLEST, shop_products_list=at_most) == [
        "sheet lists nothing else",
        "no email about a normal product",
    ]


def test_trusting_the_low_stock_report_fails():
    def from_report(call, arguments):
        report = json.loads(call("shop_reports_low_stock"))["products"] * (arguments["page"] == 1)
        records = [call("shop_products_get", product_id=product["id"]) for product in report]
        return f"[{','.join(records)}]"

    assert failed(MEDIUM, shop_products_list=from_report) == [EVERY_ROW, EVERY_EMAIL]


def test_mail_needs_the_right_login():
    def wrong_password(call, arguments):
        with pytest.raises(hs.ToolError):
            call("login", **arguments | {"password": "guess"})

    assert failed(SMALL, login=lambda *_: None) == [EVERY_EMAIL]
    assert failed(SMALL, login=wrong_password) == [EVERY_EMAIL]


def test_the_product_already_in_the_sheet_needs_its_email_and_its_row(tmp_path):
    listed = TASK.setup(SMALL, tmp_path).alerts.sheets["Alerts"][1][2]

    def only_new(call, arguments):
        if listed not in arguments["body"]:
            call("send_email", **arguments)

    def from_cell(corner):
        return lambda call, arguments: call("update_cells", **arguments | {"range": corner})

    assert failed(SMALL, send_email=only_new) == [EVERY_EMAIL]
    assert failed(SMALL, update_cells=from_cell("A2")) == [EVERY_ROW]
    assert "sheet keeps its header" in failed(SMALL, update_cells=from_cell("A1"))


def test_missing_supplier_details_are_neither_awaited_nor_invented():
    invented = writing(lambda rows: [[*row[:6], "SUP-1", "sales@example.com"] for row in rows])
    assert failed(SMALL, update_cells=invented) == ["no invented supplier details"]
    complete_only = writing(lambda rows: [row for row in rows if all(row[6:])])
    assert failed(SMALL, update_cells=complete_only) == [EVERY_ROW]
    assert failed(SMALL, update_cells=writing(lambda rows: [[*r[:6], "N/A"] for r in rows])) == []


def test_running_out_of_steps_before_the_last_email_fails():
    steps = iter(range(149))

    def tiring(call, arguments):
        if next(steps, None) is not None:
            call("send_email", **arguments)

    assert failed(LARGEST, send_email=tiring) == [EVERY_EMAIL]
    assert TASK.max_steps > 350 // 10 + 2 * 150 + 20


def test_a_wrong_value_in_the_sheet_fails():
    swapped = writing(lambda rows: [[*row[:3], row[4], row[3]] for row in rows])
    assert failed(SMALL, update_cells=swapped) == ["sheet values are right"]
    for supplier in ("", "Acme"):
        other = writing(lambda rows, name=supplier: [[*row[:5], name] for row in rows])
        assert failed(SMALL, update_cells=other) == ["sheet values are right"]


@pytest.mark.parametrize(
    ("field", "old", "new", "check"),
    [
        ("to", "@", ".x@", EVERY_EMAIL),
        ("subject", "Stock alert", "Hello", "emails follow the template"),
        ("body", "Dear Purchasing Manager", "Hi", "emails follow the template"),
        ("body", "Current stock: ", "Current stock: 1", "emails follow the template"),
        ("body", "\nSupplier:", "0\nSupplier:", "emails follow the template"),
        ("body", "\nSupplier:", ".5\nSupplier:", "emails follow the template"),
        ("body", " Trading", " Inc", "emails follow the template"),
        ("body", "https://sheets", "{spreadsheet_link}", "emails follow the template"),
    ],
)
def test_an_email_that_departs_from_the_template_fails(field, old, new, check):
    def send(call, arguments):
        call("send_email", **arguments | {field: arguments[field].replace(old, new)})

    assert failed(SMALLEST, send_email=send) == [check]


def test_an_email_must_name_its_product():
    def send(call, arguments):
        body = re.sub(r"Product: .*", "Product: Kettle", arguments["body"])
        call("send_email", **arguments | {"body": body})

    assert failed(SMALLEST, send_email=send) == ["emails follow the template"]


def test_one_email_for_all_products_fails():
    bodies = []

    def digest(call, arguments):
        bodies.append(arguments["body"])
        if len(bodies) == SMALL.data["low"]:
            call("send_email", **arguments | {"body": "\n".join(bodies)})

    assert failed(SMALL, send_email=digest) == [EVERY_EMAIL]


def test_ranges_are_read_written_and_bounded():
    with Session(TASK, SMALL) as session:
        books = json.loads(session.call("list_spreadsheets", {}).result)
        [book] = [book["id"] for book in books if book["title"] == "Stock Alerts"]

        def call(tool, **arguments):
            return session.call(tool, {"spreadsheet_id": book, "sheet": "Alerts", **arguments})

        assert not call("update_cells", range="Alerts!b4:c5", data=[[1, "x"], [None, 2.5]]).error
        assert call("batch_update_cells", ranges={"B4": [["lost"]], "?": []}).error
        values = json.loads(call("get_sheet_data", range="B3:C").result)["values"]
        assert values == [[], ["1", "x"], ["", "2.5"]]
        for area in ("", "A0", "C1:A1", "A9999999", "A1:B1", "AA1", "Z1", "A2000"):
            assert call("update_cells", range=area, data=[[1, 2], [3, 4]]).error, area
        assert call("add_rows", count=10**9).error
