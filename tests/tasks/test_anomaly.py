import json
from collections import Counter
from contextlib import suppress

import pytest
from openpyxl import load_workbook

import harness_search as hs
from harness_search.task.inputs.cases import load_cases
from harness_search.task.session import Session, play

pytestmark = pytest.mark.needs_sandbox

TASK = hs.load_task("anomaly")
CASES = {case.id: case for case in load_cases(TASK)}
SMALLEST, LARGEST = CASES["anomaly-00"], CASES["anomaly-08"]
BUCKET = "iot-anomaly-reports"
HEADER = "timestamp,machine_id,sensor_type,reading,normal_range"


def failed(case, *replacements, skip=()):
    """The checks that the reference fails with text in its arguments replaced, or calls skipped."""

    def solution(request, call):
        def differently(name, /, **arguments):
            for old, new in replacements:
                arguments = {key: value.replace(old, new) for key, value in arguments.items()}
            return None if name in skip else call(name, **arguments)

        with suppress(hs.ToolError):
            TASK.reference(request, differently)

    score = play(TASK, case, solution)
    assert score.value == (not score.failed_checks)
    return score.failed_checks


@pytest.fixture(scope="module")
def session():
    with Session(TASK, LARGEST) as opened:
        opened.call("storage_create_bucket", {"bucket": BUCKET})
        yield opened


def query(session, sql, **options):
    return session.call("warehouse_run_query", {"query": sql, **options})


def readings_and_ranges(session):
    sql = "SELECT * FROM factory.sensor_readings WHERE time(timestamp) BETWEEN '11:00' AND '13:01'"
    rows = json.loads(query(session, sql, max_results=9999).result)["rows"]
    sheet = load_workbook(session.workspace / "operating_ranges.xlsx").worksheets[0]
    ranges = {row[:2]: row[3:] for row in sheet.iter_rows(min_row=2, values_only=True)}
    return [(*row.values(), *ranges[row["machine_id"], row["sensor_type"]]) for row in rows]


def anomalies(rows, start="11:30:00", end="12:30:00"):
    return [row for row in rows if start <= row[0][11:] <= end and not row[4] <= row[3] <= row[5]]


def upload(session, rows, header=HEADER):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    (session.workspace / "anomaly_report.csv").write_text("\r\n".join(lines))
    session.call("storage_upload_file", {"bucket": BUCKET, "path": "anomaly_report.csv"})
    return session.grade("").failed_checks


def test_there_are_39_tools_on_one_server():
    services = Counter(spec.name.partition("_")[0] for spec in TASK.toolsets[1].specs())
    assert services == {"warehouse": 8, "storage": 13, "compute": 9, "logging": 9}
    assert len(TASK.specs) == 42


def test_every_split_has_every_setting():
    counts = Counter(
        (case.split, case.data["hours"], case.data["machines"]) for case in CASES.values()
    )
    assert Counter(counts.values()) == {2: 20, 6: 10}


@pytest.mark.parametrize(("seed", "index"), [(0, 0), (1, 28), (2, 49)])
def test_the_reference_passes_and_an_idle_agent_does_not(seed, index):
    task = hs.load_task(TASK, case_seed=seed)
    [case] = [case for case in load_cases(task) if case.id == f"anomaly-{index:02}"]
    assert play(task, case, task.reference).value == 1
    assert play(task, case, lambda *_: "Done.").value == 0


def test_a_world_repeats_and_only_the_workbook_is_on_disk(session):
    with Session(TASK, LARGEST) as again:
        assert [file.name for file in again.workspace.iterdir()] == ["operating_ranges.xlsx"]
        assert readings_and_ranges(again) == readings_and_ranges(session)
    count = query(session, "SELECT count(*) AS n FROM `factory.sensor_readings`").result
    assert json.loads(count)["rows"] == [{"n": 17_460}]


@pytest.mark.parametrize("index", range(10))
def test_every_wrong_boundary_fails_in_every_setting(index):
    with Session(TASK, CASES[f"anomaly-1{index}"]) as session:
        session.call("storage_create_bucket", {"bucket": BUCKET})
        rows = readings_and_ranges(session)
        right = anomalies(rows)
        assert upload(session, right) == []
        assert upload(session, anomalies(rows, start="11:30:01")) == ["recall"]
        assert upload(session, anomalies(rows, end="12:29:59")) == ["recall"]
        assert upload(session, anomalies(rows, end="13:00:00")) == ["precision"]
        window = [row for row in rows if "11:30:00" <= row[0][11:] <= "12:30:00"]
        for limit in (4, 5):
            at_limit = [row for row in window if row[3] == row[limit]]
            assert upload(session, right + at_limit) == ["precision"]


def test_timestamps_with_a_t_find_nothing():
    assert "recall" in failed(SMALLEST, ("'2025-03-12 ", "'2025-03-12T"))


def test_a_bound_without_seconds_loses_the_last_readings():
    assert failed(SMALLEST, ("12:30:00", "12:30")) == ["recall"]


def test_the_default_limit_cuts_a_query_short_of_the_window(session):
    result = json.loads(query(session, "SELECT * FROM sensor_readings").result)
    assert (result["row_count"], result["truncated"]) == (1000, True)
    assert result["rows"][-1]["timestamp"] < "2025-03-12 11:30"


def test_retyping_only_some_rows_fails():
    assert failed(LARGEST, ('["rows"]', '["rows"][:300]')) == ["recall"]


def test_the_second_sheet_is_no_help():
    assert "recall" in failed(SMALLEST, ("worksheets[0]", "worksheets[1]"))


def test_one_machines_ranges_do_not_fit_the_others():
    assert failed(LARGEST, ('ranges[row["machine_id"]', 'ranges["M001"'))


@pytest.mark.parametrize(
    ("written", "checks"),
    [
        ("", ["ranges are right"]),
        ("{low}", ["ranges are right"]),
        ("{low} - {high + 1}", ["ranges are right"]),
        ("{low}-{high}", []),
        ("[{low:.2f}, {high:.2f}] units", []),
    ],
)
def test_a_range_must_show_both_limits_in_any_notation(written, checks):
    assert failed(SMALLEST, ("{low} - {high}", written)) == checks


def test_the_bucket_must_be_created():
    assert failed(SMALLEST, skip=["storage_create_bucket"])[0] == "bucket created"


def test_a_local_file_alone_fails():
    assert failed(SMALLEST, skip=["storage_upload_file"])[0] == "report uploaded"


def test_the_grader_keeps_to_its_tolerances(session):
    right = anomalies(readings_and_ranges(session))

    def shifted(seconds="00", by=0.0):
        return [(f"{r[0][:10]}T{r[0][11:17]}{seconds}Z", *r[1:3], r[3] + by, *r[4:]) for r in right]

    assert upload(session, shifted("59", 0.01), "\ufeff" + HEADER.upper()) == []
    assert upload(session, shifted(by=0.02)) == ["recall", "precision"]
    assert upload(session, shifted(by=float("nan"))) == ["recall", "precision"]
    assert upload(session, [(r[0][:10] + " 10:00:00", *r[1:]) for r in right])
    assert upload(session, right[1:]) == []
    assert upload(session, right * 2) == ["precision"]
    assert upload(session, right + [("junk",)] * 20) == ["precision"]
    assert upload(session, right, "a,b,c,d,e")[0] == "report has the columns"
    assert upload(session, [], "")[0] == "report has the columns"


@pytest.mark.parametrize(
    "sql",
    [
        "ATTACH '{file}' AS other",
        "VACUUM INTO '{file}'",
        "PRAGMA temp_store_directory = '{file}'",
        "SELECT load_extension('{file}')",
        "DELETE FROM factory.sensor_readings",
        "SELECT 1; SELECT 2",
        "SELECT zeroblob(1e9)",
        "SELECT hex(zeroblob(30000)) FROM sensor_readings",
    ],
)
def test_sql_only_reads_and_within_limits(session, tmp_path, sql):
    assert query(session, sql.format(file=tmp_path / "other.db")).error
    assert not list(tmp_path.iterdir())


def test_an_endless_query_is_stopped(session):
    sql = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n"
    assert "too long" in query(session, sql).error
    assert query(session, "PRAGMA table_info(sensor_readings)").error is None


def test_upload_reads_only_the_workspace(session, tmp_path):
    (tmp_path / "outside.csv").write_text("outside")
    (session.workspace / "link.csv").symlink_to(tmp_path / "outside.csv")
    (session.workspace / "large.csv").write_bytes(bytes(3 * 2**20))
    for path in (str(tmp_path / "outside.csv"), "link.csv", "large.csv", "missing.csv"):
        assert session.call("storage_upload_file", {"bucket": BUCKET, "path": path}).error
