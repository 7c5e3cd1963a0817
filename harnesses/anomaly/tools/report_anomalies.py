"""Report the sensor readings that lie outside their normal ranges.

The table, time window, file names and bucket are read from the request, so that the model has
nothing to copy.
"""

import csv
import json
import re
from pathlib import Path

REPORT_COLUMNS = ["timestamp", "machine_id", "sensor_type", "reading", "normal_range"]
PAGE_SIZE = 20000  # The most rows that one warehouse query may return.

DATE_PATTERN = r"\b\d{4}-\d{2}-\d{2}"
TIME_PATTERN = r"(\d{1,2}):(\d{2})(?::(\d{2}))?"
TABLE_PATTERN = r"\btable\s+(\w+\.\w+)"
WORKBOOK_PATTERN = r"([\w/-]+\.xlsx)\b"
REPORT_PATTERN = r"([\w/-]+\.csv)\b"
BUCKET_PATTERN = r"\bbucket\s+(?:named\s+|called\s+)?([\w.-]*\w)"

# Runs in the terminal, as only its Python has openpyxl. Copies the ranges sheet to a JSON file.
EXPORT_RANGES_SCRIPT = """
import json
import sys

import openpyxl

workbook_path, output_path = sys.argv[1:]
for sheet in openpyxl.load_workbook(workbook_path, data_only=True):
    header, *rows = list(sheet.values) or [()]
    if {"machine_id", "sensor_type", "min_value", "max_value"} <= set(header):
        with open(output_path, "w") as output:
            json.dump([dict(zip(header, row)) for row in rows if any(row)], output, default=str)
        break
else:
    sys.exit("No sheet has the columns machine_id, sensor_type, min_value and max_value.")
"""


def report_anomalies() -> str:
    """Find the out-of-range readings, write the report and upload it."""
    table = find_in_request(TABLE_PATTERN, "warehouse table")
    workbook_path = find_in_request(WORKBOOK_PATTERN, "workbook of normal ranges")
    report_path = find_in_request(REPORT_PATTERN, "report file")
    bucket = find_in_request(BUCKET_PATTERN, "storage bucket")
    start, end = requested_window()

    readings = fetch_readings(table, start, end)
    ranges = load_ranges(workbook_path)
    anomalies = find_anomalies(readings, ranges)
    write_report(report_path, anomalies)
    upload_report(report_path, bucket)

    summary = (
        f"{len(anomalies)} of {len(readings)} readings from {start} to {end} are out of range. "
        f"Uploaded {report_path} to {bucket}."
    )
    unchecked = [row for row in readings if not can_check(row, ranges)]
    if unchecked:
        summary += f" Skipped {len(unchecked)} readings that lack a value or a normal range."
    return summary


def find_in_request(pattern, description):
    """Return the pattern's first group in the request, ignoring quotes around names."""
    match = re.search(pattern, re.sub(r"[`'\"]", "", REQUEST), re.IGNORECASE)
    if match is None:
        raise ValueError(f"The request names no {description}.")
    return match.group(1)


def requested_window():
    """Return the window's first and last moments, as YYYY-MM-DD HH:MM:SS."""
    dates = re.findall(DATE_PATTERN, REQUEST)
    times = [
        f"{hour.zfill(2)}:{minute}:{second or '00'}"
        for hour, minute, second in re.findall(TIME_PATTERN, REQUEST)
    ]
    if not dates or len(times) != 2:
        raise ValueError("The request must give a date (YYYY-MM-DD) and two times (HH:MM).")
    start, end = f"{dates[0]} {times[0]}", f"{dates[-1]} {times[1]}"
    if end < start:
        raise ValueError(f"The window ends ({end}) before it starts ({start}).")
    return start, end


def fetch_readings(table, start, end):
    """Return every reading in the window, both ends included."""
    query = (
        f"SELECT timestamp, machine_id, sensor_type, reading FROM {table} "
        f"WHERE datetime(timestamp) BETWEEN '{start}' AND '{end}' "
        f"ORDER BY timestamp, machine_id, sensor_type, reading LIMIT {PAGE_SIZE}"
    )
    readings = []
    while True:
        page_query = f"{query} OFFSET {len(readings)}"
        response = call_tool("warehouse_run_query", query=page_query, max_results=PAGE_SIZE)
        page = json.loads(response)["rows"]
        readings.extend(page)
        if len(page) < PAGE_SIZE:
            return readings


def load_ranges(workbook_path):
    """Map each (machine, sensor type) to its (minimum, maximum)."""
    export = Path(".ranges.json")  # A file, so that no limit on terminal output can cut it short.
    command = f"python3 - {workbook_path} {export} <<'END'{EXPORT_RANGES_SCRIPT}END"
    output = call_tool("terminal", command=command)
    if not export.exists():
        raise ValueError(f"Could not read {workbook_path}: {output}")
    rows = json.loads(export.read_text())
    export.unlink()
    return {sensor_key(row): (float(row["min_value"]), float(row["max_value"])) for row in rows}


def sensor_key(row):
    return row["machine_id"], row["sensor_type"]


def can_check(row, ranges):
    return row["reading"] is not None and sensor_key(row) in ranges


def find_anomalies(readings, ranges):
    """Return the report's rows. A reading that equals a limit is normal."""
    anomalies = []
    for row in readings:
        if not can_check(row, ranges):
            continue
        minimum, maximum = ranges[sensor_key(row)]
        if not minimum <= row["reading"] <= maximum:
            anomalies.append({**row, "normal_range": f"{minimum} - {maximum}"})
    return anomalies


def write_report(report_path, anomalies):
    with open(report_path, "w") as report:
        writer = csv.DictWriter(report, fieldnames=REPORT_COLUMNS)
        writer.writeheader()
        writer.writerows(anomalies)


def upload_report(report_path, bucket):
    if bucket not in json.loads(call_tool("storage_list_buckets")):
        call_tool("storage_create_bucket", bucket=bucket)
    call_tool("storage_upload_file", bucket=bucket, path=report_path)
