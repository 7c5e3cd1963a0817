"""All that the agent can read: the request, and the files in its workspace."""

from .templates import Extra, Rule, Template
from .world import World

FOLDER = "Documents/Human Resources/Attendance and Pay"

_REQUEST = """\
Please audit the latest attendance period. The records, the staff lists and the hourly rates are \
somewhere in /workspace.

Make a table with one row per {group} and exactly these columns: {columns}.

Work out these figures for each employee first:
- Work length: the mean number of hours per day from clock-in to clock-out.
- On-time departures: the number of days with a clock-out {on_time}.
- Late arrivals: the number of days with a clock-in later than {start}.
- Pay: {pay}.

Then, for each {group}, average the first three figures over its employees, and add up their pay. \
Give the averages to four decimals and the payroll to two, as plain numbers, and round them only \
at the end.

{notes}Save the table as /workspace/{report}, {form}."""

_FORMS = {
    "xlsx": "on the first sheet, with the column names in the first row",
    "csv": "with the column names in the first row",
    "json": "as a list with one object per row, whose keys are the column names",
}
_NOTES: dict[Rule | Extra, str] = {
    "holidays": "Company holidays add to neither count, but do count for work length and pay.",
    "probation": "Leave employees who are on probation out of every figure.",
    "bonus": "Add the punctuality bonus to the pay of those who earn it under company policy.",
    "tax": "Report pay net of tax, which is withheld as company policy sets out.",
    "often_late": "In /workspace/often_late.txt, list the employees who were late at least three "
    "times, one full name per line and nothing else.",
    "most_late": "In /workspace/most_late.txt, list the three employees who were late most often, "
    "one full name per line and nothing else. Break ties by full name, from A to Z.",
    "underpaid": "In /workspace/underpaid.txt, list the employees whose hourly rate is below the "
    "minimum wage, one full name per line and nothing else.",
    "summary": "In /workspace/summary.txt, write a short summary that names every {group}.",
}
_OVERTIME = """\
Overtime policy

On each day, the first 8 hours are paid at the employee's hourly rate, and any time beyond them at
1.5 times that rate. Hours are counted exactly: they are not rounded up.
"""
_TAX = """\
Tax withholding

One rate applies to the whole of an employee's pay for the period, any bonus included.
- Pay up to and including 4000: 10%
- Higher pay up to and including 9000: 18%
- Any higher pay: 25%
"""


def request(template: Template) -> str:
    shifts, overtime = "shifts" in template.rules, "overtime" in template.rules
    notes = [_NOTES[name] for name in (*template.rules, *template.extras) if name in _NOTES]
    return _REQUEST.format(
        group=template.group,
        columns=", ".join(f'"{column}"' for column in template.columns),
        on_time="at most 15 minutes before or after the end of their own shift"
        if shifts
        else "from 17:30 to 18:00, both included",
        start="the start of their own shift" if shifts else "09:00",
        pay="as the company's overtime policy sets out"
        if overtime
        else "their hours over the whole period, rounded up to a whole hour, times their rate",
        notes="".join(f"{note}\n\n".format(group=template.group) for note in notes),
        report=template.report,
        form=_FORMS[template.format],
    )


def documents(world: World) -> dict[str, str]:
    """The text of each file, by its path in the workspace."""
    staff, template = world.staff, world.template
    files = {
        "attendance.csv": "Date,Name,Clock-in,Clock-out\n"
        + "".join(
            f"{day},{one.name},{_clock(one.days[day][0])},{_clock(one.days[day][1])}\n"
            for day in staff[0].days
            for one in staff
        ),
        "hourly rates.txt": "".join(f"{one.name}: {float(one.rate):.2f}\n" for one in staff),
        "department members.txt": _members(world, "department"),
        f"{template.group} members.txt": _members(world, template.group),
    }
    policies: dict[Rule | Extra, tuple[str, str]] = {
        "overtime": ("overtime policy.txt", _OVERTIME),
        "tax": ("tax policy.txt", _TAX),
        "holidays": ("company holidays.txt", "".join(f"{day}\n" for day in world.holidays)),
        "probation": (
            "on probation.txt",
            "".join(f"{one.name}\n" for one in staff if one.on_probation),
        ),
        "shifts": (
            "shift times.txt",
            "".join(f"{one.name}: {_clock(one.start)}-{_clock(one.end)}\n" for one in staff),
        ),
        "bonus": (
            "bonus policy.txt",
            f"An employee with at least {world.bonus_days} on-time departures in the period earns "
            f"a punctuality bonus of {world.bonus_percent}% of their pay.\n",
        ),
        "underpaid": (
            "minimum wage.txt",
            f"The minimum wage is {world.minimum_wage:.2f} an hour.\n",
        ),
    }
    files.update(policies[name] for name in (*template.rules, *template.extras) if name in policies)
    return {f"{FOLDER}/{name}": text for name, text in files.items()}


def _members(world: World, kind: str) -> str:
    return "".join(
        f"- {group}: {', '.join(one.name for one in world.staff if one.groups[kind] == group)}\n"
        for group in sorted({one.groups[kind] for one in world.staff})
    )


def _clock(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"
