import csv
import datetime
import io
import json
import random
import subprocess
import sys

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import harness_search as hs
from harness_search.task.inputs.cases import load_cases

TABLE = [
    ["id", "input", "expected"],
    ["007", 'Say "hi", then; stop', "NA"],
    ["12345678901234567890", "Café\nsecond line", "1.10"],
]
ROWS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]
CLEAN = load_cases(hs.Task("", ROWS))


def as_csv(rows=TABLE, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def as_parquet():
    import pyarrow.parquet

    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), file)
    return file.getvalue()


JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
RENAMED = [["id", "Question", "Answer"], *TABLE[1:]]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def load(name, content):
        file = folder / name.partition("?")[0]
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(hs.Task("", name, folder=folder))

    return load


SAME = {
    "clean.csv": as_csv(),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.csv": as_csv(delimiter="\t"),
    "pipes.txt": as_csv(delimiter="|"),
    "clean.tsv": as_csv(delimiter="\t"),
    "quoted.CSV": as_csv(quoting=csv.QUOTE_ALL),
    "sep-line.csv": "sep=;\n" + as_csv(delimiter=";"),
    "windows.csv": "\ufeff" + as_csv().replace("\n", "\r\n"),
    "mac.csv": as_csv().replace("\n", "\r").replace("é", "e\u0301"),
    "header.csv": as_csv([[" ID", "Input ", "EXPECTED"], *TABLE[1:]]),
    "title.csv": "Cases, as of May\nInput\n\n" + as_csv(delimiter=";"),
    "gaps.csv": as_csv([["", *row, ""] for row in TABLE]) + "\n , ,\n  \n",
    "joined.csv": as_csv(TABLE[:2]) + as_csv(TABLE[::2]),
    "renamed.csv?input=question&expected=Answer": as_csv(RENAMED),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "cases": ROWS}),
    "lines.json": JSONL,
    "list.jsonl": json.dumps(ROWS),
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n \r\n"),
    "clean.xlsx": as_xlsx(cases=TABLE),
    "sheets.xlsx": as_xlsx(notes=[["Read me"]], empty=[], cases=TABLE, hidden=TABLE),
    "offset.xlsx": as_xlsx(cases=[["Title"], [], *([None, *row] for row in TABLE)]),
    "chosen.xlsx?sheet=new": as_xlsx(old=TABLE[:2], New=TABLE),
    "clean.parquet": as_parquet(),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them_give_the_clean_cases(load, name):
    assert load(name, SAME[name]) == CLEAN


def test_a_last_case_about_a_total_is_kept(load):
    assert len(load("sums.csv", "input,expected\nTotal 5 and 6,11\nTotal: 60,60\n")) == 2


REFUSED = {
    "columns.csv": ("My cases\n" + as_csv(RENAMED, delimiter=";"), "row 2.*'Question', 'Answer'"),
    "unknown.csv": ("Title\nq;a\nx, y, z;w\n", "no column 'input', only 'q', 'a'"),
    "renamed.csv?expected=answer": (as_csv(), "no column 'answer'"),
    "twice.csv": ("input,Input\na,b\n", "row 1: 2 columns are called 'input'"),
    "comma.csv": ("input,expected\na,1\nb,1,5\n", "row 3: '5' lies beyond"),
    "lone.csv": ("input,expected\na,1\nb;2\n", "row 3: 'b;2' is one cell"),
    "quote.csv": ('input,expected\n"a\nb",1\n"c,2\nd,3\n', r"row 3 \(line 4\): a quote"),
    "total.csv": ("input,expected\na,1\nb,2\nTotal,3\n", "row 4 looks like a row of totals"),
    "footer.csv": ("input,expected\na,1\n,\nTotal: 60,\n", "row 4 looks like a row of totals"),
    "count.csv": ("input,expected\na,1\n1200 rows,\n", "row 3 looks like"),
    "subtotal.xlsx": (as_xlsx(a=[*TABLE, ["Subtotal (2)"]]), "looks like a row of totals"),
    "blank.csv": ("input,expected\na,1\n\nb,\n", "row 4: there is no `expected`"),
    "latin.csv": (as_csv().encode("cp1252"), "line 3: not UTF-8"),
    "wide.csv": (as_csv().encode("utf-16"), "not UTF-8"),
    "empty.csv": ("", "no cases"),
    "header.csv": ("input,expected\n", "no cases"),
    "cut.jsonl": (JSONL + '{"input": "a', "line 3, column 11: not JSON"),
    "keys.json": ('{"input": "a", "input": "b"}', "'input' twice"),
    "deep.json": ("[" * 100_000, "deeper than the limit"),
    "two.xlsx": (as_xlsx(a=TABLE, b=TABLE), "'a', 'b' all hold cases"),
    "error.xlsx": (as_xlsx(a=[TABLE[0], [1, "q", "#N/A"]]), "row 2: C2 holds the error"),
    "long.xlsx": (as_xlsx(a=[TABLE[0], [10**18 + 1, "q", "a"]]), "A2 is a number of more than 15"),
    "text.xlsx": (as_csv(), "cannot read"),
    "text.parquet": (as_csv(), "cannot read"),
    "old.xls": ("", "as .csv"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_ambiguous_is_refused_by_file_row_and_cause(load, name):
    content, message = REFUSED[name]
    with pytest.raises(hs.BadInput, match=f"{name.partition('?')[0]}.*{message}"):
        load(name, content)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (42.0, "General", "42"),
        (100, "General", "100"),
        (0.1 + 0.2, "General", "0.3"),
        (-0.00001, "General", "-0.00001"),
        (123456789012345, "General", "123456789012345"),
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (1.234, "0.00", "1.234"),
        (0.07, "0%", "7%"),
        (1, "0%", "100%"),
        (True, "General", "TRUE"),
        ("a_x000D_\nb", "General", "a\nb"),
        (datetime.date(2024, 1, 31), "dd/mm/yyyy", "2024-01-31"),
    ],
)
def test_a_workbooks_cell_is_what_was_typed(load, value, number_format, text):
    book = as_xlsx({"B2": number_format}, cases=[["input", "expected"], ["q", value]])
    assert load("c.xlsx", book)[0].expected == text


def test_sheets_named_for_splits_are_splits(load):
    names = ("Train", "Dev", "Test")
    book = as_xlsx(**{name: [["input", "expected"], [name, "a"]] for name in names})
    splits = {case.input: case.split for case in load("c.xlsx", book)}
    assert splits == {"Train": "train", "Dev": "val", "Test": "test"}


def test_a_csv_needs_no_heavy_library(tmp_path):
    (tmp_path / "c.csv").write_text(as_csv(), encoding="utf-8")
    code = (
        "import sys, harness_search as hs; from harness_search.task.inputs.cases import load_cases;"
        "print(len(load_cases(hs.load_task('c.csv'))), "
        "*{'datasets', 'pyarrow', 'openpyxl', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split() == [b"2"]


CELL = st.text('ab0,;\t|"\n \\\u2028é', min_size=1, max_size=12).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_cells_survive_any_separator(load, rows, separator):
    cases = load("c.csv", as_csv([("input", "expected"), *rows], delimiter=separator))
    assert sorted((case.input, case.expected) for case in cases) == sorted(rows)


@pytest.mark.parametrize("name", ["clean.csv", "wrapped.json", "clean.xlsx", "clean.parquet"])
def test_a_damaged_file_gives_cases_or_one_line(load, name):
    chance = random.Random(0)
    clean = SAME[name] if isinstance(SAME[name], bytes) else SAME[name].encode()
    refused = 0
    for _ in range(150):
        start = chance.randrange(len(clean))
        noise = bytes(chance.choices(b'",;\n{}[]:\0\xff0', k=chance.randrange(4)))
        try:
            assert all(
                case.input for case in load(name, clean[:start] + noise + clean[start + 2 :])
            )
        except hs.BadInput as error:
            refused += 1
            assert name in str(error) and "\n" not in str(error)
            assert name.endswith(("xlsx", "parquet")) or "cannot read" not in str(error)
    assert refused


def test_a_merged_cell_counts_in_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Tickets"])
    book.active.append(["input", "expected", "group", "split"])
    for row in (["a", "yes", "Ann", "test"], ["b"], ["c", "no"], ["d", "no", None, "train"]):
        book.active.append(row)
    for cells in ("A1:D1", "B3:B4", "C3:C5", "D3:D5", "A6:A7", "B6:B7"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "cases.xlsx")
    cases = load_cases(hs.Task("", tmp_path / "cases.xlsx"))
    assert sorted((case.input, case.expected, case.group, case.split) for case in cases) == [
        ("a", "yes", "Ann", "test"),
        ("b", "yes", "Ann", "test"),
        ("c", "no", "Ann", "test"),
        ("d", "no", None, "train"),
    ]
