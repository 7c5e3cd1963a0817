"""A solution that knows only the request and the agent's tools."""

import json
import re

import harness_search as hs

COMPARE = """\
import csv, json, openpyxl

sheet = openpyxl.load_workbook("operating_ranges.xlsx").worksheets[0]
ranges = {row[:2]: row[3:] for row in sheet.iter_rows(min_row=2, values_only=True)}
with open("anomaly_report.csv", "w", newline="") as file:
    report = csv.writer(file)
    report.writerow(["timestamp", "machine_id", "sensor_type", "reading", "normal_range"])
    for row in json.load(open("readings.json"))["rows"]:
        low, high = ranges[row["machine_id"], row["sensor_type"]]
        if not low <= row["reading"] <= high:
            report.writerow([*row.values(), f"{low} - {high}"])
"""


def solve(request: str, call: hs.CallTool) -> str:
    [table] = re.findall(r"table (\w+\.\w+)", request)
    [(start, end, day)] = re.findall(r"from (\S+) to (\S+) on ([\d-]+)", request)
    [bucket] = re.findall(r"bucket ([\w-]+),", request)
    window = f"timestamp BETWEEN '{day} {start}:00' AND '{day} {end}:00'"
    readings = call("warehouse_run_query", query=f"SELECT * FROM {table} WHERE {window}")
    call("file_editor", command="create", path="/workspace/readings.json", file_text=readings)
    call("file_editor", command="create", path="/workspace/compare.py", file_text=COMPARE)
    call("terminal", command="python compare.py")
    if bucket not in json.loads(call("storage_list_buckets")):
        call("storage_create_bucket", bucket=bucket)
    return str(call("storage_upload_file", bucket=bucket, path="/workspace/anomaly_report.csv"))
