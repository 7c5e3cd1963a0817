"""A seeded company and its attendance. Times are minutes after midnight."""

import random
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from itertools import product

from .templates import Template

ARRIVALS = tuple(9 * 60 + minutes for minutes in (-25, -15, -5, 0, 5, 15, 25))
DEPARTURES = tuple(17 * 60 + minutes for minutes in (20, 30, 40, 50, 60, 70, 90, 120))
GROUPS = {
    "department": ("Design", "Engineering", "Legal", "Logistics", "Marketing", "Research", "Sales"),
    "team": ("Aspen", "Birch", "Cedar", "Juniper", "Maple", "Willow"),
    "role": ("Associate", "Consultant", "Coordinator", "Specialist", "Technician"),
}

# Leaving within 15 minutes of 17:45 is the usual rule, 17:30 to 18:00.
_USUAL_SHIFT = (9 * 60, 17 * 60 + 45)
_STARTS = (8 * 60 + 45, 9 * 60, 9 * 60 + 15)
_ENDS = (17 * 60 + 30, 17 * 60 + 45, 18 * 60, 18 * 60 + 15)
_GIVEN = ("Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jonas")
_FAMILY = ("Adler", "Baptiste", "Costa", "Dunn", "Eze", "Fujita", "Gill", "Haddad", "Novak")


@dataclass(frozen=True)
class Employee:
    name: str
    groups: dict[str, str]
    """Their department, team and role."""
    rate: Fraction
    start: int
    end: int
    days: dict[date, tuple[int, int]]
    """Clock-in and clock-out."""
    on_probation: bool


@dataclass(frozen=True)
class World:
    template: Template
    staff: list[Employee]
    holidays: list[date]
    bonus_percent: int
    bonus_days: int
    minimum_wage: int


def generate(template: Template, seed: int) -> World:
    rng = random.Random(seed)
    sizes = {"department": rng.randint(3, 5), "team": rng.randint(2, 4), "role": rng.randint(3, 4)}
    size = rng.randint(2 * sizes["department"], 3 * sizes["department"])
    names = [" ".join(name) for name in rng.sample(list(product(_GIVEN, _FAMILY)), size)]
    groups = {
        kind: _deal(rng, rng.sample(GROUPS[kind], count), size) for kind, count in sizes.items()
    }
    # Past the first few, who each head a group, so that no group is left empty.
    spare = names[sizes[template.group] :]
    on_probation = rng.sample(spare, round(size / 5)) if "probation" in template.rules else []
    first = date(2025, 1, 1) + timedelta(rng.randrange(340))
    dates = [first + timedelta(offset) for offset in range(rng.randint(10, 18))]
    holidays = sorted(rng.sample(dates, rng.randint(2, 4))) if "holidays" in template.rules else []

    # Someone stands on each side of a list's threshold, so neither all nor none is ever right.
    minimum_wage = rng.randint(28, 34)
    rates = [Fraction(rng.randint(88, 235), 4) for _ in names]
    late_days: list[int | None] = [None] * size
    if "underpaid" in template.extras:
        rates[:2] = Fraction(minimum_wage), Fraction(rng.randrange(88, 4 * minimum_wage), 4)
    if "often_late" in template.extras:
        late_days[:2] = 2, 3

    staff = []
    for index, name in enumerate(names):
        own_shift = "shifts" in template.rules
        start, end = (rng.choice(_STARTS), rng.choice(_ENDS)) if own_shift else _USUAL_SHIFT
        days = dict(zip(dates, _clockings(rng, len(dates), start, late_days[index]), strict=True))
        member_of = {kind: dealt[index] for kind, dealt in groups.items()}
        staff.append(
            Employee(name, member_of, rates[index], start, end, days, name in on_probation)
        )
    rng.shuffle(staff)
    return World(template, staff, holidays, rng.choice((3, 5, 7)), rng.randint(4, 7), minimum_wage)


def _deal(rng: random.Random, groups: list[str], size: int) -> list[str]:
    return groups + rng.choices(groups, k=size - len(groups))


def _clockings(
    rng: random.Random, days: int, start: int, late_days: int | None
) -> list[tuple[int, int]]:
    if late_days is None:
        arrivals = rng.choices(ARRIVALS, k=days)
    else:
        arrivals = rng.choices([time for time in ARRIVALS if time > start], k=late_days)
        arrivals += rng.choices([time for time in ARRIVALS if time <= start], k=days - late_days)
        rng.shuffle(arrivals)
    while True:
        departures = rng.choices(DEPARTURES, k=days)
        # On a whole number of hours, floating-point noise would decide how a sum rounds up.
        if (sum(departures) - sum(arrivals)) % 60:
            return list(zip(arrivals, departures, strict=True))
