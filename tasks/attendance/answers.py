"""The right answers, in exact arithmetic on the generated world."""

from fractions import Fraction
from math import ceil
from statistics import mean

from .templates import Extra
from .world import Employee, World


def table(world: World) -> dict[str, list[Fraction]]:
    """The four figures of each group."""
    groups: dict[str, list[Employee]] = {}
    for one in world.staff:
        if not one.on_probation:
            groups.setdefault(one.groups[world.template.group], []).append(one)
    return {
        group: [
            mean(mean(_hours(one)) for one in members),
            mean(Fraction(_on_time(world, one)) for one in members),
            mean(Fraction(_late(world, one)) for one in members),
            sum((_pay(world, one) for one in members), Fraction()),
        ]
        for group, members in groups.items()
    }


def names(world: World, extra: Extra) -> set[str]:
    """What an extra file must name."""
    match extra:
        case "summary":
            return set(table(world))
        case "underpaid":
            return {one.name for one in world.staff if one.rate < world.minimum_wage}
        case "often_late":
            return {one.name for one in world.staff if _late(world, one) >= 3}
        case "most_late":
            ranked = sorted(world.staff, key=lambda one: (-_late(world, one), one.name))
            return {one.name for one in ranked[:3]}


def _hours(one: Employee) -> list[Fraction]:
    return [Fraction(left - came, 60) for came, left in one.days.values()]


def _counted(world: World, one: Employee) -> list[tuple[int, int]]:
    return [times for day, times in one.days.items() if day not in world.holidays]


def _late(world: World, one: Employee) -> int:
    return sum(came > one.start for came, _ in _counted(world, one))


def _on_time(world: World, one: Employee) -> int:
    return sum(abs(left - one.end) <= 15 for _, left in _counted(world, one))


def _pay(world: World, one: Employee) -> Fraction:
    rules, hours = world.template.rules, _hours(one)
    if "overtime" in rules:
        pay = one.rate * sum(day + max(day - 8, Fraction()) / 2 for day in hours)
    else:
        pay = one.rate * ceil(sum(hours))
    if "bonus" in rules and _on_time(world, one) >= world.bonus_days:
        pay *= Fraction(100 + world.bonus_percent, 100)
    if "tax" in rules:
        pay *= Fraction(90 if pay <= 4000 else 82 if pay <= 9000 else 75, 100)
    return pay
