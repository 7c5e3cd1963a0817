"""The 20 kinds of audit. Their order makes the slices of 1, 3, 8 and 20."""

from dataclasses import dataclass
from typing import Literal

type Rule = Literal["overtime", "holidays", "probation", "shifts", "bonus", "tax"]
type Extra = Literal["often_late", "most_late", "underpaid", "summary"]

FIGURES = (
    "Average Work Length",
    "Average On-time Departures",
    "Average Late Arrivals",
    "Total Payroll",
)


@dataclass(frozen=True)
class Template:
    format: Literal["xlsx", "csv", "json"] = "xlsx"
    group: Literal["department", "team", "role"] = "department"
    rules: tuple[Rule, ...] = ()
    extras: tuple[Extra, ...] = ()
    """Each is a further file to write, called NAME.txt."""

    @property
    def report(self) -> str:
        return f"attendance_report.{self.format}"

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.group.title(), *FIGURES)


TEMPLATES = {
    "basic_xlsx": Template(),
    "basic_csv": Template("csv"),
    "overtime": Template(rules=("overtime",)),
    "json": Template("json"),
    "holidays": Template(rules=("holidays",)),
    "probation": Template("csv", rules=("probation",)),
    "teams": Template(group="team"),
    "often_late": Template("csv", extras=("often_late",)),
    "shifts": Template(rules=("shifts",)),
    "bonus": Template("csv", rules=("bonus",)),
    "tax": Template("json", rules=("tax",)),
    "roles": Template("csv", "role"),
    "summary": Template(extras=("summary",)),
    "most_late": Template("csv", extras=("most_late",)),
    "underpaid": Template("json", extras=("underpaid",)),
    "overtime_holidays": Template("csv", rules=("overtime", "holidays")),
    "teams_probation": Template("json", "team", ("probation",)),
    "shifts_often_late": Template("csv", rules=("shifts",), extras=("often_late",)),
    "bonus_tax": Template(rules=("bonus", "tax")),
    "roles_overtime_lists": Template("xlsx", "role", ("overtime",), ("most_late", "summary")),
}
