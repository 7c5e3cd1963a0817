"""Solves a case from the request and the workspace. It shares no code with the grader."""

import csv
import io
import json
import math
import re
import shlex
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from statistics import fmean

import harness_search as hs

type Files = dict[str, str]
"""Each file's text, by its name without folder or suffix."""

_WRITE_XLSX = """\
import json, sys, openpyxl
book = openpyxl.Workbook()
for row in json.loads(sys.argv[2]):
    book.active.append(row)
book.save(sys.argv[1])"""


@dataclass(frozen=True)
class Person:
    work_length: float
    on_time: int
    late: int
    pay: float


def solve(request: str, call: hs.CallTool) -> str:
    files = read_files(call)
    rates = {name: float(rate) for name, rate in pairs(files["hourly rates"]).items()}
    excluded = files.get("on probation", "").splitlines()
    people = {name: audit(name, rates[name], files) for name in rates if name not in excluded}

    columns = re.findall(r'"(.+?)"', request)
    members = pairs(files[f"{columns[0].lower()} members"])
    rows = [
        [group, *aggregate([people[name] for name in names.split(", ") if name in people])]
        for group, names in members.items()
    ]
    *extras, report = re.findall(r"/workspace/(\w+\.\w+)", request)
    write_table(call, report, columns, rows)

    lists = {
        "summary.txt": [f"{row[0]} had a payroll of {row[-1]}." for row in rows],
        "often_late.txt": often_late(people),
        "most_late.txt": most_late(people),
        "underpaid.txt": underpaid(rates, files.get("minimum wage", "0")),
    }
    for name in extras:
        call("file_editor", command="create", path=name, file_text="\n".join(lists[name]))
    return f"The table is in {report}."


def read_files(call: hs.CallTool) -> Files:
    paths = call("terminal", command="find . -type f").splitlines()
    return {
        PurePosixPath(path).stem: call("terminal", command=f"cat {shlex.quote(path)}")
        for path in paths
    }


def pairs(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(?:- )?(.+?): (.+)$", text, re.MULTILINE))


def numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]


def clock(text: str) -> datetime:
    return datetime.fromisoformat(f"2000-01-01 {text}")


def audit(name: str, rate: float, files: Files) -> Person:
    days = [row for row in csv.DictReader(files["attendance"].splitlines()) if row["Name"] == name]
    hours = [(clock(day["Clock-out"]) - clock(day["Clock-in"])).seconds / 3600 for day in days]
    start, earliest, latest = clock("09:00"), clock("17:30"), clock("18:00")
    if "shift times" in files:
        start, end = map(clock, pairs(files["shift times"])[name].split("-"))
        earliest, latest = end - timedelta(minutes=15), end + timedelta(minutes=15)
    counted = [day for day in days if day["Date"] not in files.get("company holidays", "")]
    on_time = sum(is_on_time(clock(day["Clock-out"]), earliest, latest) for day in counted)
    late = sum(is_late(clock(day["Clock-in"]), start) for day in counted)

    overtime = files.get("overtime policy")
    pay = rate * (overtime_hours(hours, overtime) if overtime else paid_hours(hours))
    if "bonus policy" in files:
        needed, percent = numbers(files["bonus policy"])
        pay += pay * percent / 100 if on_time >= needed else 0
    if "tax policy" in files:
        pay -= tax(pay, files["tax policy"])
    return Person(fmean(hours), on_time, late, pay)


def is_late(arrival: datetime, start: datetime) -> bool:
    return arrival > start


def is_on_time(departure: datetime, earliest: datetime, latest: datetime) -> bool:
    return earliest <= departure <= latest


def paid_hours(hours: list[float]) -> float:
    return math.ceil(sum(hours))


def overtime_hours(hours: list[float], policy: str) -> float:
    normal, factor = numbers(policy)
    return sum(min(day, normal) + factor * max(day - normal, 0) for day in hours)


def tax(pay: float, policy: str) -> float:
    low, low_rate, high, middle_rate, top_rate = numbers(policy)
    return pay * (top_rate if pay > high else middle_rate if pay > low else low_rate) / 100


def aggregate(people: list[Person]) -> list[float]:
    return [
        round(fmean(person.work_length for person in people), 4),
        round(fmean(person.on_time for person in people), 4),
        round(fmean(person.late for person in people), 4),
        round(sum(person.pay for person in people), 2),
    ]


def often_late(people: dict[str, Person]) -> list[str]:
    return [name for name, person in people.items() if person.late > 2]


def most_late(people: dict[str, Person]) -> list[str]:
    return sorted(sorted(people), key=lambda name: people[name].late, reverse=True)[:3]


def underpaid(rates: dict[str, float], policy: str) -> list[str]:
    return [name for name, rate in rates.items() if rate < numbers(policy)[0]]


def write_table(call: hs.CallTool, path: str, columns: list[str], rows: list[list[object]]) -> None:
    if path.endswith(".xlsx"):
        words = ["python", "-c", _WRITE_XLSX, path, json.dumps([columns, *rows])]
        call("terminal", command=shlex.join(words))
        return
    text = io.StringIO()
    if path.endswith(".csv"):
        csv.writer(text).writerows([columns, *rows])
    else:
        json.dump([dict(zip(columns, row, strict=True)) for row in rows], text)
    call("file_editor", command="create", path=path, file_text=text.getvalue())
