"""The whole attendance audit: options come from the request, facts from the office's files."""

import csv
import json
import math
import re
from pathlib import Path

WORKSPACE = Path("/workspace")
CLOCK = r"(\d{1,2}:\d\d)"
NUMBER = r"(\d+(?:\.\d+)?)"
NUMBER_WORDS = "zero one two three four five six seven eight nine ten".split()
AVERAGED_FIGURES = ["work_length", "on_time_departures", "late_arrivals"]
AVERAGE_DECIMALS = 4
PAYROLL_DECIMALS = 2

# openpyxl needs full Python, so this runs in the terminal.
XLSX_COMMAND = """python3 - <<'END'
import json
import openpyxl

workbook = openpyxl.Workbook()
for row in json.loads({table_json!r}):
    workbook.active.append(row)
workbook.save({path!r})
END"""


def audit_attendance() -> str:
    """Do the requested audit and save its files."""
    report_path = extract(r"(/workspace/\S+\.(?:xlsx|csv|json))\b", REQUEST, "report path")[0]
    columns = re.findall(r'"([^"]+)"', extract(r"columns:(.+)", REQUEST, "columns")[0])
    grouping = extract(r"row per (\w+)", REQUEST, "grouping")[0].lower()

    employees = measure_employees()
    rows = []
    for group, names in read_pairs(f"{grouping} members.txt").items():
        members = [employees[name] for name in re.split(r"\s*,\s*", names) if name in employees]
        if members:
            rows.append([group] + summarise_group(members))
    save_table(report_path, columns, rows)
    saved_paths = [report_path]

    late_list_request = re.search(r"^.*?(/workspace/\S+\.txt)\b.*\blate\b.*$", REQUEST, re.M)
    if late_list_request:
        list_path = late_list_request.group(1)
        save_late_list(list_path, late_list_request.group(0), employees)
        saved_paths.append(list_path)
    return f"Audited {len(employees)} employees. Saved {' and '.join(saved_paths)}."


# Reading the request and the files


def extract(pattern, text, description):
    """Return the groups of the first match, and fail rather than guess if there is none."""
    match = re.search(pattern, text, re.I | re.M)
    if not match:
        raise ValueError(f"Could not find the {description}.")
    return match.groups()


def request_mentions(topic):
    return topic in REQUEST.lower()


def to_minutes(clock):
    hours, minutes = clock.split(":")
    return int(hours) * 60 + int(minutes)


def read_lines(file_name):
    """Return the non-blank lines of the one file of this name, wherever it is kept."""
    paths = list(WORKSPACE.glob(f"**/{file_name}"))
    if len(paths) != 1:
        raise ValueError(f"Expected one file named '{file_name}', found {len(paths)}.")
    return [line.strip() for line in paths[0].read_text().splitlines() if line.strip()]


def read_pairs(file_name):
    """Read lines of the form 'key: value', bulleted or not, into a dict."""
    pairs = [line.lstrip("- ").split(":", 1) for line in read_lines(file_name)]
    return {key.strip(): value.strip() for key, value in pairs}


def read_shifts():
    """Return each employee's shifts by name, with times in minutes since midnight."""
    shifts_by_name = {}
    for record in csv.DictReader(read_lines("attendance.csv")):
        start, end = to_minutes(record["Clock-in"]), to_minutes(record["Clock-out"])
        shift = {"date": record["Date"], "start": start, "end": end, "minutes": end - start}
        shifts_by_name.setdefault(record["Name"], []).append(shift)
    return shifts_by_name


def read_overtime_policy():
    policy = " ".join(read_lines("overtime policy.txt"))
    regular_hours = extract(rf"first {NUMBER} hours", policy, "overtime threshold")[0]
    multiplier = extract(rf"{NUMBER} times", policy, "overtime multiplier")[0]
    return {"regular_minutes": float(regular_hours) * 60, "multiplier": float(multiplier)}


def read_rules():
    """Collect the clock limits and the optional rules that the request asks for."""
    earliest, latest = extract(rf"from {CLOCK} to {CLOCK}", REQUEST, "departure window")
    late_after = extract(rf"(?:later than|after) {CLOCK}", REQUEST, "arrival limit")[0]
    return {
        "earliest_departure": to_minutes(earliest),
        "latest_departure": to_minutes(latest),
        "late_after": to_minutes(late_after),
        "excluded": read_lines("on probation.txt") if request_mentions("probation") else [],
        "holidays": read_lines("company holidays.txt") if request_mentions("holiday") else [],
        "overtime": read_overtime_policy() if request_mentions("overtime") else None,
    }


# Working out the figures


def measure_employees():
    """Return the unrounded figures of each audited employee, by name."""
    rules = read_rules()
    rates = read_pairs("hourly rates.txt")
    return {
        name: measure_employee(shifts, float(rates[name]), rules)
        for name, shifts in read_shifts().items()
        if name not in rules["excluded"]
    }


def measure_employee(shifts, rate, rules):
    daily_minutes = [shift["minutes"] for shift in shifts]
    counted_shifts = [shift for shift in shifts if shift["date"] not in rules["holidays"]]
    return {
        "work_length": sum(daily_minutes) / 60 / len(shifts),
        "on_time_departures": sum(
            rules["earliest_departure"] <= shift["end"] <= rules["latest_departure"]
            for shift in counted_shifts
        ),
        "late_arrivals": sum(shift["start"] > rules["late_after"] for shift in counted_shifts),
        "pay": paid_hours(daily_minutes, rules["overtime"]) * rate,
    }


def paid_hours(daily_minutes, overtime):
    """Hours are exact under the overtime policy; otherwise their total is rounded up."""
    total_minutes = sum(daily_minutes)
    if overtime is None:
        return math.ceil(total_minutes / 60)
    regular_minutes = sum(min(minutes, overtime["regular_minutes"]) for minutes in daily_minutes)
    return (regular_minutes + (total_minutes - regular_minutes) * overtime["multiplier"]) / 60


def summarise_group(members):
    averages = [
        round(sum(member[figure] for member in members) / len(members), AVERAGE_DECIMALS)
        for figure in AVERAGED_FIGURES
    ]
    return averages + [round(sum(member["pay"] for member in members), PAYROLL_DECIMALS)]


# Saving the results


def save_table(path, columns, rows):
    if any(len(row) != len(columns) for row in rows):
        raise ValueError(f"The audit's figures do not fit the columns {columns}.")
    if path.endswith(".xlsx"):
        command = XLSX_COMMAND.format(table_json=json.dumps([columns] + rows), path=path)
        output = call_tool("terminal", command=command)
        if not Path(path).exists():
            raise RuntimeError(f"Could not save {path}: {output}")
    elif path.endswith(".json"):
        Path(path).write_text(json.dumps([dict(zip(columns, row)) for row in rows], indent=2))
    else:
        save_csv(path, columns, rows)


def save_csv(path, columns, rows):
    with open(path, "w") as report:
        writer = csv.writer(report)
        writer.writerow(columns)
        for group, *averages, payroll in rows:
            cells = [f"{average:.{AVERAGE_DECIMALS}f}" for average in averages]
            writer.writerow([group, *cells, f"{payroll:.{PAYROLL_DECIMALS}f}"])


def save_late_list(path, instruction, employees):
    """List those who were late at least as often as the instruction says."""
    count = extract(r"at least (\w+) times", instruction, "number of late arrivals")[0].lower()
    minimum = NUMBER_WORDS.index(count) if count in NUMBER_WORDS else int(count)
    names = [name for name, figures in employees.items() if figures["late_arrivals"] >= minimum]
    Path(path).write_text("".join(f"{name}\n" for name in sorted(names)))
