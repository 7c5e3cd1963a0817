"""A seeded company, its requests, and what follows from them. Money is in dollars."""

import random
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor

from .templates import Template

DEPARTMENTS = ("Engineering", "Marketing", "Sales", "Logistics", "Research")
ADVISERS = ("Finance", "HR", "CFO", "Vendor")
DISCOUNTS = {2000: 5, 5000: 10, 10000: 15}
"""Percent off, from each combined total upwards."""

_PRICE_RANGES = {
    "Wireless Mouse": (49, 89),
    "Keyboard": (59, 179),
    "Webcam": (69, 199),
    "Headset": (79, 299),
    "Docking Station": (129, 329),
    "External Drive": (89, 259),
    "Whiteboard": (119, 399),
    "Monitor": (229, 799),
    "Office Chair": (249, 899),
    "Standing Desk": (399, 999),
    "Laser Printer": (299, 949),
    "Tablet": (449, 1299),
    "Projector": (699, 1899),
    "Laptop": (1099, 2499),
    "Plotter": (1599, 2999),
    "Workstation": (2199, 3499),
}
NAMES = (
    *("Alma Reyes", "Boris Lind", "Carla Osei", "Dev Malhotra", "Edith Varga", "Felix Tanaka"),
    *("Greta Moss", "Hugo Serra", "Ines Kaplan", "Jamal Brandt", "Kira Dumont", "Luca Whelan"),
    *("Mona Petrov", "Nils Okafor", "Olga Marsh", "Pavel Idris"),
)


@dataclass(frozen=True)
class Line:
    product: str
    price: int
    quantity: int
    restricted: bool


@dataclass(frozen=True)
class Manager:
    name: str
    department: str
    lines: list[Line]

    @property
    def total(self) -> int:
        return sum(line.price * line.quantity for line in self.lines if not line.restricted)


@dataclass(frozen=True)
class Account:
    """The money that some managers share: a department's, or one manager's allowance."""

    name: str
    managers: list[Manager]
    cost: Fraction
    """After any discount."""
    limit: int
    """All that it may spend."""
    reserve: int
    """The part of the limit that is not in the budget."""
    spent: int
    """Of an allowance, before this round. It is not part of the limit."""

    @property
    def fits(self) -> bool:
        return self.cost <= self.limit

    @property
    def total(self) -> int:
        return sum(manager.total for manager in self.managers)

    def cuts(self) -> dict[str, list[str]]:
        """The units that each manager gives up if asked."""
        gap, cuts = self.cost - self.limit, dict[str, list[str]]()
        for manager in sorted(self.managers, key=lambda one: one.name, reverse=True):
            for line in sorted(manager.lines, key=lambda line: -line.price):
                for _ in range(max(1, line.quantity // 2)):
                    if gap > 0 and not line.restricted:
                        cuts.setdefault(manager.name, []).append(line.product)
                        gap -= line.price
        return cuts


@dataclass(frozen=True)
class World:
    template: Template
    prices: dict[str, int]
    managers: list[Manager]
    advisers: dict[str, str]
    """Each one's name, by role."""
    accounts: list[Account]
    restricted: list[str]
    cap: int
    per_head: int
    """With a pool, every limit is a multiple of this."""

    def above_cap(self) -> list[tuple[str, str]]:
        """Who asked for which product."""
        lines = ((one.name, line) for one in self.managers for line in one.lines)
        return [(name, line.product) for name, line in lines if line.price > self.cap]


def generate(template: Template, seed: int) -> World:
    rng = random.Random(seed)
    while not _rules_apply(world := _draw(template, rng)):
        pass
    return world


def _rules_apply(world: World) -> bool:
    """A rule that touches nothing would give its marks away."""
    lines = [line for manager in world.managers for line in manager.lines]
    applies = {
        "restricted": any(line.restricted for line in lines),
        "reduction": not all(account.fits for account in world.accounts),
        "cap": 0 < len(world.above_cap()) < len(lines),
        "pool": len(world.accounts) > 1,
    }
    has_totals = all(manager.total for manager in world.managers)
    return has_totals and all(applies.get(rule, True) for rule in world.template)


def _draw(template: Template, rng: random.Random) -> World:
    products = rng.sample(list(_PRICE_RANGES), rng.randint(10, 14))
    prices = {name: rng.randint(*_PRICE_RANGES[name]) // 10 * 10 + 9 for name in sorted(products)}
    restricted = sorted(rng.sample(products, 2)) if "restricted" in template else []
    names = rng.sample(NAMES, len(ADVISERS) + rng.randint(2, 6))
    departments = rng.sample(DEPARTMENTS, 3)
    managers = []
    for name in names[len(ADVISERS) :]:
        wanted = rng.sample(products, rng.randint(1, 4))
        lines = [Line(item, prices[item], rng.randint(1, 5), item in restricted) for item in wanted]
        managers.append(Manager(name, rng.choice(departments), lines))

    sharing: dict[str, list[Manager]] = {}
    for one in managers:
        sharing.setdefault(one.name if "allowance" in template else one.department, []).append(one)
    per_head = 1 + sum(one.total for one in managers) // 120 if "pool" in template else 1
    accounts = [_account(template, rng, name, sharing[name], per_head) for name in sorted(sharing)]
    advisers = dict(zip(ADVISERS, names, strict=False))
    cap = rng.choice((1000, 1500, 2000))
    return World(template, prices, managers, advisers, accounts, restricted, cap, per_head)


def _account(
    template: Template, rng: random.Random, name: str, managers: list[Manager], per_head: int
) -> Account:
    cost = Fraction(sum(manager.total for manager in managers))
    if "discount" in template:
        percent = max((off for start, off in DISCOUNTS.items() if cost >= start), default=0)
        cost *= Fraction(100 - percent, 100)
    # Many that fit do so narrowly or exactly, so that the rules decide them.
    low, high = rng.choices([(70, 98), (100, 100), (101, 105), (106, 150)], [60, 10, 15, 15])[0]
    wanted = cost * Fraction(rng.randint(low, high), 100)
    limit = ceil(wanted / per_head) * per_head
    reserve = floor(limit * rng.uniform(0.1, 0.3)) if "reserve" in template else 0
    return Account(name, managers, cost, limit, reserve, floor(limit * rng.uniform(0.2, 0.8)))
