"""The whole attendance audit: options come from the request, facts from the office's files.

It hands over any case with a line, a file or a record that it does not understand.
"""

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
NAME = r"[^\W\d_]+(?:[ '-][^\W\d_]+)*"
DATE = r"\d{4}-\d\d-\d\d"

# The lines of a request, by what each settles. `<...>` stands for one of SLOTS.
SLOTS = {
    "<clock>": CLOCK,
    "<count>": rf"(?:\d+|{'|'.join(NUMBER_WORDS)})",
    "<file>": r"/workspace/\w+",
}
REQUIRED_LINES = {
    "opening": [
        "Please audit the latest attendance period. The records, the staff lists and the hourly "
        "rates are somewhere in /workspace."
    ],
    "columns": [
        'Make a table with one row per <group> and exactly these columns: "<Group>", "Average Work '
        'Length", "Average On-time Departures", "Average Late Arrivals", "Total Payroll".'
    ],
    "figures": ["Work out these figures for each employee first:"],
    "work length": ["- Work length: the mean number of hours per day from clock-in to clock-out."],
    "departures": [
        "- On-time departures: the number of days with a clock-out from <clock> to <clock>, both "
        "included."
    ],
    "arrivals": ["- Late arrivals: the number of days with a clock-in later than <clock>."],
    "pay": [
        "- Pay: their hours over the whole period, rounded up to a whole hour, times their rate.",
        "- Pay: as the company's overtime policy sets out.",
    ],
    "averages": [
        "Then, for each <group>, average the first three figures over its employees, and add up "
        "their pay. Give the averages to four decimals and the payroll to two, as plain numbers, "
        "and round them only at the end."
    ],
    "saving": [
        "Save the table as <file>.xlsx, on the first sheet, with the column names in the first "
        "row.",
        "Save the table as <file>.csv, with the column names in the first row.",
        "Save the table as <file>.json, as a list with one object per row, whose keys are the "
        "column names.",
    ],
}
OPTIONAL_LINES = {
    "probation": ["Leave employees who are on probation out of every figure."],
    "holidays": ["Company holidays add to neither count, but do count for work length and pay."],
    "late list": [
        "In <file>.txt, list the employees who were late at least <count> times, one full name per "
        "line and nothing else."
    ],
}

# The form of each line of a file.
MEMBERS = rf"- {NAME}: {NAME}(?:, {NAME})*"
FILE_LINES = {
    "attendance.csv": rf"Date,Name,Clock-in,Clock-out|{DATE},{NAME},{CLOCK},{CLOCK}",
    "hourly rates.txt": rf"{NAME}: {NUMBER}",
    "on probation.txt": NAME,
    "company holidays.txt": DATE,
}
OVERTIME_POLICY = (
    rf"Overtime policy On each day, the first {NUMBER} hours are paid at the employee's hourly "
    rf"rate, and any time beyond them at {NUMBER} times that rate\. Hours are counted exactly: "
    r"they are not rounded up\."
)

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
    grouping = extract(r"row per (\w+)", REQUEST, "grouping")[0]
    check_request(grouping)
    check_files(grouping)
    report_path = extract(r"(/workspace/\S+\.(?:xlsx|csv|json))\b", REQUEST, "report path")[0]
    columns = re.findall(r'"([^"]+)"', extract(r"columns:(.+)", REQUEST, "columns")[0])

    employees = measure_employees()
    rows = []
    for group, names in read_groups(grouping).items():
        members = [employees[name] for name in names if name in employees]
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


# Checking that the case is one that this code understands


def check_request(grouping):
    """Each line is a known one, and each thing is settled once."""
    known = {**REQUIRED_LINES, **OPTIONAL_LINES}
    settled = []
    for line in [line.strip() for line in REQUEST.splitlines() if line.strip()]:
        topics = [
            topic
            for topic, forms in known.items()
            if any(re.fullmatch(as_pattern(form, grouping), line) for form in forms)
        ]
        if not topics or topics[0] in settled:
            hand_over(f"The request has a line that the audit does not know: {line}")
        settled.append(topics[0])
    for topic in REQUIRED_LINES:
        if topic not in settled:
            hand_over(f"The request lacks its usual line on: {topic}")


def as_pattern(form, grouping):
    form = form.replace("<group>", grouping).replace("<Group>", grouping.capitalize())
    return "".join(SLOTS.get(part, re.escape(part)) for part in re.split(r"(<\w+>)", form))


def check_files(grouping):
    """The audit has a use for each file, and can read each line."""
    used = ["attendance.csv", "hourly rates.txt", "department members.txt"]
    used.append(f"{grouping} members.txt")
    used += ["on probation.txt"] if request_mentions("probation") else []
    used += ["company holidays.txt"] if request_mentions("holiday") else []
    used += ["overtime policy.txt"] if request_mentions("overtime") else []
    for path in WORKSPACE.glob("**/*"):
        if path.is_file() and path.name not in used:
            hand_over(f"The audit does not know what to do with the file '{path.name}'.")
    for file_name in used:
        form = MEMBERS if file_name.endswith(" members.txt") else FILE_LINES.get(file_name)
        for line in read_lines(file_name) if form else []:
            if not re.fullmatch(form, line):
                hand_over(f"The audit cannot read a line of '{file_name}': {line}")


def check_once(keys, description):
    if len(set(keys)) != len(keys):
        hand_over(f"There is more than one {description}.")


# Reading the request and the files


def extract(pattern, text, description):
    """Return the groups of the first match, and hand over rather than guess if there is none."""
    match = re.search(pattern, text, re.I | re.M)
    if not match:
        hand_over(f"Could not find the {description}.")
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
        hand_over(f"Expected one file named '{file_name}', found {len(paths)}.")
    return [line.strip() for line in paths[0].read_text().splitlines() if line.strip()]


def read_pairs(file_name):
    """Read lines of the form 'key: value', bulleted or not, into a dict."""
    pairs = [line.lstrip("- ").split(":", 1) for line in read_lines(file_name)]
    check_once([key for key, _ in pairs], f"line for a name in '{file_name}'")
    return {key.strip(): value.strip() for key, value in pairs}


def read_groups(grouping):
    """Return each group's names. Everyone with records is in one group, and nobody else is."""
    pairs = read_pairs(f"{grouping} members.txt")
    groups = {group: names.split(", ") for group, names in pairs.items()}
    if sorted(name for names in groups.values() for name in names) != sorted(read_shifts()):
        hand_over(f"The {grouping} members are not the employees who have records, once each.")
    return groups


def read_shifts():
    """Return each employee's shifts by name, with times in minutes since midnight."""
    shifts_by_name = {}
    for record in csv.DictReader(read_lines("attendance.csv")):
        start, end = to_minutes(record["Clock-in"]), to_minutes(record["Clock-out"])
        shift = {"date": record["Date"], "start": start, "end": end, "minutes": end - start}
        if end <= start:
            hand_over(f"A shift on {record['Date']} does not end after it starts.")
        shifts_by_name.setdefault(record["Name"], []).append(shift)
    for shifts in shifts_by_name.values():
        check_once([shift["date"] for shift in shifts], "record for an employee on one day")
    return shifts_by_name


def read_overtime_policy():
    policy = " ".join(read_lines("overtime policy.txt"))
    regular_hours, multiplier = extract(f"^{OVERTIME_POLICY}$", policy, "usual overtime policy")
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
    rates, shifts_by_name = read_pairs("hourly rates.txt"), read_shifts()
    if any(name not in rates for name in shifts_by_name):
        hand_over("An employee has no hourly rate.")
    return {
        name: measure_employee(shifts, float(rates[name]), rules)
        for name, shifts in shifts_by_name.items()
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
