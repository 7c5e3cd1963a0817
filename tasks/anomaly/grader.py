"""All or nothing, from the precision and recall of the uploaded report."""

import csv
import io
import re
from datetime import datetime

import harness_search as hs

from .world import BUCKET, COLUMNS, REPORT, Cloud, Ranges, Reading

PASS_MARK = 0.95
TOLERANCE_S = 60
READING_TOLERANCE = 0.01 + 1e-9


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    cloud: Cloud = outcome.state
    report = cloud.buckets.get(BUCKET, {}).get(REPORT)
    rows = None if report is None else _rows(report)
    reported, found = len(rows or ()), _count_found(rows or [], cloud.anomalies)
    wrong_ranges = sum(_misstates_range(row, cloud.ranges) for row in rows or ())
    checks = {
        "bucket created": BUCKET in cloud.buckets,
        "report uploaded": report is not None,
        "report has the columns": rows is not None,
        "recall": found / len(cloud.anomalies) >= PASS_MARK,
        "precision": found / max(reported, 1) >= PASS_MARK,
        "ranges are right": wrong_ranges <= (1 - PASS_MARK) * reported,
    }
    if report is None:
        feedback = f"{BUCKET}/{REPORT} does not exist"
    elif rows is None:
        feedback = f"the report is not a CSV file with the columns {', '.join(COLUMNS)}"
    else:
        feedback = f"{found} of {reported} rows are among the {len(cloud.anomalies)} anomalies"
        feedback += f", and {wrong_ranges} do not give their sensor's range" * bool(wrong_ranges)
    return hs.Score(all(checks.values()), checks, feedback)


def _rows(report: bytes) -> list[dict[str, str]] | None:
    text = report.decode("utf-8-sig", errors="replace")
    try:
        lines = [
            [cell.strip() for cell in row] for row in csv.reader(io.StringIO(text, newline=""))
        ]
    except csv.Error:
        return None
    header, *rows = [line for line in lines if any(line)] or [[]]
    names = [name.lower() for name in header]
    if not set(COLUMNS) <= set(names):
        return None
    last = len(names) - 1  # an unquoted range, such as [4, 9], spills over the last column
    joined = ([*row[:last], " ".join(row[last:])] for row in rows)
    return [dict(zip(names, row, strict=False)) for row in joined]


def _misstates_range(row: dict[str, str], ranges: Ranges) -> bool:
    """Any notation will do that shows both limits. A row of no known sensor costs precision."""
    limits = ranges.get((row.get("machine_id", "").upper(), row.get("sensor_type", "").lower()), ())
    given = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", row.get("normal_range", ""))]
    return not all(any(abs(one - limit) <= READING_TOLERANCE for one in given) for limit in limits)


def _count_found(rows: list[dict[str, str]], anomalies: list[Reading]) -> int:
    """Each anomaly counts once, so that repeating a right row cannot raise precision."""
    by_sensor: dict[tuple[str, str], list[Reading]] = {}
    for anomaly in anomalies:
        by_sensor.setdefault((anomaly[1].lower(), anomaly[2]), []).append(anomaly)
    found = set()
    for row in rows:
        try:
            candidates = by_sensor[row["machine_id"].lower(), row["sensor_type"].lower()]
            time = datetime.fromisoformat(row["timestamp"]).replace(tzinfo=None)
            value = float(row["reading"])
        except (KeyError, ValueError):
            continue
        found |= {
            anomaly
            for anomaly in candidates
            if abs((time - datetime.fromisoformat(anomaly[0])).total_seconds()) <= TOLERANCE_S
            and abs(value - anomaly[3]) <= READING_TOLERANCE
        }
    return len(found)
