import csv
import io
import json
import math
import zipfile
from collections import Counter
from dataclasses import replace
from importlib import import_module
from statistics import fmean

import openpyxl
import pytest

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session, play

TASK = hs.load_task("attendance", templates=20)
CASES = load_cases(TASK)
TEMPLATES = [row["template"] for row in TASK.cases(0)[:20]]
reference = import_module(TASK.reference.__module__)
answers = import_module("..answers", reference.__name__)


def cases_of(template):
    return [case for case in CASES if case.data["template"] == template]


def templates_by_split(**options):
    cases = load_cases(hs.load_task("attendance", **options))
    assert Counter(case.split for case in cases) == {"train": 20, "val": 20, "test": 60}
    splits = ("train", "val", "test")
    return [{case.data["template"] for case in cases if case.split == split} for split in splits]


@pytest.mark.parametrize("size", [1, 3, 8, 20])
def test_all_splits_share_the_slice(size):
    assert len(set(TEMPLATES)) == 20
    assert templates_by_split(templates=size) == [set(TEMPLATES[:size])] * 3


@pytest.mark.parametrize("size", [1, 3, 8])
def test_held_out_tests_on_the_other_templates(size):
    seen, unseen = set(TEMPLATES[:size]), set(TEMPLATES[size:])
    assert templates_by_split(templates=size, held_out=True) == [seen, seen, unseen]


@pytest.mark.parametrize("options", [{"templates": 5}, {"templates": 20, "held_out": True}])
def test_an_impossible_slice_is_refused(options):
    with pytest.raises(hs.BadInput, match="set templates to one of"):
        hs.load_task("attendance", **options)


def test_the_seed_decides_the_cases():
    assert TASK.cases(1) == TASK.cases(1)
    assert not {row["seed"] for row in TASK.cases(1)} & {row["seed"] for row in TASK.cases(2)}


def test_worlds_have_the_papers_sizes_and_no_list_is_trivial(tmp_path):
    for case in CASES:
        world = TASK.setup(case, tmp_path)
        departments = len({one.groups["department"] for one in world.staff})
        assert 3 <= departments <= 5
        assert 2 * departments <= len(world.staff) <= 3 * departments
        assert all(10 <= len(one.days) <= 18 and 22 <= one.rate <= 58.75 for one in world.staff)
        groups = {one.groups[world.template.group] for one in world.staff}
        assert answers.table(world).keys() == groups
        for extra in set(world.template.extras) - {"summary"}:
            assert 0 < len(answers.names(world, extra)) < len(world.staff)


def test_the_files_lie_deep_and_the_request_does_not_name_them(tmp_path):
    case = cases_of("basic_xlsx")[0]
    TASK.setup(case, tmp_path)
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 3
    for file in files:
        assert len(file.parts) == 4
        assert " " in str(file.parent)
        assert file.name not in case.input


@pytest.mark.needs_sandbox
def test_the_tools_are_the_workspace_alone():
    assert list(TASK.specs) == ["terminal", "file_editor", "think"]


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("template", TEMPLATES)
def test_the_reference_scores_one_and_idling_zero(template):
    case = cases_of(template)[0]
    assert play(TASK, case, TASK.reference).value == 1
    assert play(TASK, case, lambda *_: None).value == 0


def without(name):
    """Overlook one of the files."""
    read = reference.read_files
    return "read_files", lambda call: {k: v for k, v in read(call).items() if k != name}


def reading(name, as_name):
    read = reference.read_files
    return "read_files", lambda call: (files := read(call)) | {as_name: files[name]}


def counts_times(factor):
    def aggregate(people, right=reference.aggregate):
        length, on_time, late, pay = right(people)
        return [length, on_time * factor(people), late * factor(people), pay]

    return "aggregate", aggregate


def counts_as_rates(name, rate, files, right=reference.audit):
    person, days = right(name, rate, files), files["attendance"].count(name)
    return replace(person, on_time=person.on_time / days, late=person.late / days)


def holidays_unpaid(name, rate, files, right=reference.audit):
    rows = files["attendance"].splitlines()
    kept = [row for row in rows if row[:10] not in files["company holidays"]]
    return right(name, rate, files | {"attendance": "\n".join(kept)})


def marginal_tax(pay, _):
    return 0.1 * pay + 0.08 * max(pay - 4000, 0) + 0.07 * max(pay - 9000, 0)


def bonus_only_above_the_threshold(name, rate, files, right=reference.audit):
    days, percent = reference.numbers(files["bonus policy"])
    return right(name, rate, files | {"bonus policy": f"{days + 1} {percent}"})


def ties_from_z_to_a(people):
    return sorted(people, key=lambda name: (people[name].late, name))[-3:]


overtime_hours = reference.overtime_hours
TABLE_TRAPS = {
    "nine sharp is late": ("basic_csv", "is_late", lambda time, start: time >= start),
    "17:30 is too early": ("basic_csv", "is_on_time", lambda time, a, b: a < time <= b),
    "18:00 is too late": ("basic_csv", "is_on_time", lambda time, a, b: a <= time < b),
    "staying on is on time": ("basic_csv", "is_on_time", lambda time, a, b: a <= time),
    "hours not rounded": ("basic_csv", "paid_hours", sum),
    "hours rounded to nearest": ("basic_csv", "paid_hours", lambda hours: round(sum(hours))),
    "each day rounded up": ("basic_csv", "paid_hours", lambda hours: sum(map(math.ceil, hours))),
    "counts summed": ("basic_csv", *counts_times(len)),
    "counts as rates": ("basic_csv", "audit", counts_as_rates),
    "overtime policy unread": ("overtime", *without("overtime policy")),
    "overtime rounded up": ("overtime", "overtime_hours", lambda *a: math.ceil(overtime_hours(*a))),
    "holidays counted": ("holidays", *without("company holidays")),
    "holidays unpaid": ("holidays", "audit", holidays_unpaid),
    "probation included": ("probation", *without("on probation")),
    "departments for teams": ("teams", *reading("department members", "team members")),
    "departments for roles": ("roles", *reading("department members", "role members")),
    "one shift for all": ("shifts", *without("shift times")),
    "no bonus": ("bonus", *without("bonus policy")),
    "bonus threshold exclusive": ("bonus", "audit", bonus_only_above_the_threshold),
    "no tax": ("tax", *without("tax policy")),
    "marginal tax": ("tax", "tax", marginal_tax),
}
LIST_TRAPS = {
    "more than three": ("often_late", lambda people: [n for n in people if people[n].late > 3]),
    "everyone": ("often_late", list),
    "ties the wrong way": ("most_late", ties_from_z_to_a),
    "at the minimum": (
        "underpaid",
        lambda rates, text: [n for n in rates if rates[n] <= reference.numbers(text)[0]],
    ),
}


def first_loss(template):
    scores = (play(TASK, case, TASK.reference) for case in cases_of(template))
    return next(score for score in scores if score.value < 1)


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("trap", TABLE_TRAPS)
def test_a_trap_costs_the_table(trap, monkeypatch):
    template, function, mistake = TABLE_TRAPS[trap]
    monkeypatch.setattr(reference, function, mistake)
    score = first_loss(template)
    assert (score.value, score.feedback) == (0, "Failed: table")


@pytest.mark.needs_sandbox
@pytest.mark.parametrize("trap", LIST_TRAPS)
def test_a_trap_costs_the_list(trap, monkeypatch):
    name, mistake = LIST_TRAPS[trap]
    monkeypatch.setattr(reference, name, mistake)
    score = first_loss(name)
    assert (score.value, score.feedback) == (pytest.approx(2 / 3), f"Failed: {name}")


def graded(template, write):
    """The checks, once `write(folder, rows)` has been given the right table, header first."""
    with Session(replace(TASK, tools=[]), cases_of(template)[0]) as session:
        world = TASK.setup(session.case, session.workspace)
        rows = [[group, *map(float, figures)] for group, figures in answers.table(world).items()]
        write(session.workspace, [list(world.template.columns), *rows])
        return session.grade("").checks


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def as_xlsx(rows, far_cell=None, padding=0):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    if far_cell:
        book.active[far_cell] = 1
    book.save(content)
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", b" " * padding)
    return content.getvalue()


def shifted(rows, column, by):
    rows[1][column] += by
    return rows


TABLES = {
    "as it is": (True, lambda rows: rows),
    "other order": (True, lambda rows: [row[::-1] for row in (rows[0], *rows[:0:-1])]),
    "other headers": (True, lambda r: [[c.upper().replace("-", " ") for c in r[0]], *r[1:]]),
    "a cent off": (True, lambda rows: shifted(rows, 4, 0.01)),
    "two cents off": (False, lambda rows: shifted(rows, 4, 0.02)),
    "mean off by 0.005": (True, lambda rows: shifted(rows, 1, 0.005)),
    "mean off by 0.006": (False, lambda rows: shifted(rows, 1, 0.006)),
    "not a number": (False, lambda rows: shifted(rows, 2, math.nan)),
    "a row missing": (False, lambda rows: rows[:-1]),
    "a row twice": (False, lambda rows: [*rows, rows[-1]]),
    "a row of totals": (False, lambda rows: [*rows, ["All", *[fmean(rows[1][1:])] * 4]]),
    "a column missing": (False, lambda rows: [row[:-1] for row in rows]),
    "a column twice": (False, lambda rows: [[*row, row[-1]] for row in rows]),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(("suffix", "encode"), [("csv", as_csv), ("xlsx", as_xlsx)])
def test_the_table_needs_exact_columns_and_groups_and_close_figures(name, suffix, encode):
    passes, change = TABLES[name]

    def write(folder, rows):
        (folder / f"attendance_report.{suffix}").write_bytes(encode(change(rows)))

    assert graded(f"basic_{suffix}", write) == {"table": passes}


@pytest.mark.parametrize(
    ("template", "suffix", "encode"),
    [
        ("basic_xlsx", "xlsx", as_csv),
        ("basic_xlsx", "xlsx", lambda rows: as_xlsx(rows)[:-200]),
        ("basic_xlsx", "xlsx", lambda rows: as_xlsx(rows, padding=5_000_000)),
        ("basic_xlsx", "xlsx", lambda rows: as_xlsx(rows[:1], far_cell="XFD1048576")),
        ("basic_csv", "csv", as_xlsx),
        ("basic_csv", "csv", lambda rows: as_csv(rows) + b"\n" * 2_000_000),
        ("json", "json", lambda rows: json.dumps(rows).encode()),
        ("json", "json", lambda rows: b"[" * 500_000),
        ("json", "json", lambda rows: b"null"),
    ],
)
def test_a_malformed_or_huge_table_fails_its_check(template, suffix, encode):
    def write(folder, rows):
        (folder / f"attendance_report.{suffix}").write_bytes(encode(rows))

    assert graded(template, write) == {"table": 0}


@pytest.mark.parametrize("outside", [True, False])
def test_a_linked_table_fails_its_check(tmp_path, outside):
    def write(folder, rows):
        target = tmp_path / "right.csv" if outside else "right.csv"
        (folder / target).write_bytes(as_csv(rows))
        (folder / "attendance_report.csv").symlink_to(target)

    assert graded("basic_csv", write) == {"table": 0}


@pytest.mark.parametrize(
    ("passes", "choose"),
    [
        (True, lambda groups: groups),
        (False, lambda groups: groups[1:]),
        (False, lambda _: import_module("..world", reference.__name__).GROUPS["department"]),
    ],
)
def test_the_summary_names_exactly_the_groups(passes, choose):
    def write(folder, rows):
        names = choose([row[0] for row in rows[1:]])
        (folder / "summary.txt").write_text(f"We audited {', '.join(names)}.")

    assert graded("summary", write)["summary"] == passes
