"""Writes a plan's package as it is before the refactoring, or as it should be after."""

# ruff: noqa: SIM905 - a list literal would take a line for each word

import random
from dataclasses import dataclass

from .plan import NOUNS, Plan

_STYLES = ("name", "pair", "alias", "module", "dotted", "relative", "local", "public")
_TOPICS = "orders billing accounts exports audits quotes stock routes claims payouts".split()
_ACTIONS = "load total check report merge preview archive rank split sync tally review".split()
_SHAPES = (
    "    result = {call}\n    return result",
    "    if value < {number}:\n        return {number}\n    result = {call}\n    return result",
    "    return [{call} for _ in range({number})]",
)


def files(plan: Plan, *, done: bool) -> dict[str, str]:
    return _Writer(plan, plan.kind if done else None).files()


@dataclass
class _Writer:
    plan: Plan
    change: str | None

    def __post_init__(self) -> None:
        plan = self.plan
        self.rng = random.Random(f"package {plan.seed}")
        self.name = plan.new_name if self.change == "rename" else plan.function
        self.lookalike = f"{plan.function}_text"
        self.module = plan.destination if self.change in ("move", "merge") else plan.home
        self.home = plan.destination if self.change == "merge" else plan.home
        self.sibling = plan.destination if self.change == "merge" else plan.sibling

    def files(self) -> dict[str, str]:
        package = self.plan.package
        written = {f"{package}/{module}.py": text for module, text in self._definitions().items()}
        styles = [*_STYLES, *self.rng.choices(_STYLES, k=self.rng.randint(0, 2))]
        self.rng.shuffle(styles)
        topics = self.rng.sample(_TOPICS, len(styles))
        large = self.rng.randrange(len(styles))
        for number, (style, topic) in enumerate(zip(styles, topics, strict=True)):
            part = ("api", "jobs", "core")[number % 3]
            count = self.rng.randint(130, 144) if number == large else self.rng.randint(3, 9)
            written[f"{package}/{part}/__init__.py"] = ""
            written[f"{package}/{part}/{topic}.py"] = self._caller(topic, style, part, count)
        for topic, style in ((self.plan.home, "name"), ("package", "public"), ("edges", "module")):
            written[f"tests/test_{topic}.py"] = self._test(style)
        written["pytest.ini"] = "[pytest]\npythonpath = .\n"
        return written

    def _definitions(self) -> dict[str, str]:
        plan = self.plan
        added = f", {plan.parameter}={plan.default}" if self.change == "parameter" else ""
        blocks = [
            (self.module, "import math"),
            (self.sibling, "import operator"),
            (
                self.module,
                f'def {self.name}(value{added}):\n    """Cut to two decimals."""\n'
                "    return math.floor(value * 100) / 100",
            ),
            (self.home, f'def {self.lookalike}(value):\n    return f"{{value:.2f}}"'),
            (self.sibling, "def is_positive(value):\n    return operator.gt(value, 0)"),
            # The same name, for something else.
            ("legacy", f"def {plan.function}(value):\n    return int(value)"),
            ("legacy", f"def old_total(value):\n    return {plan.function}(value) + 1"),
            (
                "__init__",
                f"from .{self.module} import {self.name}\nfrom .{self.sibling} import is_positive"
                f'\n\n__all__ = ["{self.name}", "is_positive"]',
            ),
        ]
        return {
            module: "\n\n\n".join(text for owner, text in blocks if owner == module) + "\n"
            for module, _ in blocks
        }

    def _use(self, style: str, part: str) -> tuple[str, str]:
        """An import of the function, and a call of it."""
        plan, name, module = self.plan, self.name, self.module
        path = f"{plan.package}.{module}"
        statement, callee = {
            "alias": (f"from {path} import {name} as _fix", "_fix"),
            "module": (f"from {plan.package} import {module}", f"{module}.{name}"),
            "dotted": (f"import {path}", f"{path}.{name}"),
            "relative": (f"from ..{module} import {name}", name),
            "public": (f"import {plan.package}", f"{plan.package}.{name}"),
        }.get(style, (f"from {path} import {name}", name))
        if style == "pair":
            other = f"\nfrom {plan.package}.{self.home} import " if self.home != module else ", "
            statement += other + self.lookalike
        value = (plan.values | {"tests": plan.default}).get(part)
        added = f", {plan.parameter}={value}" if value and self.change == "parameter" else ""
        return statement, f"{callee}(value{added})"

    def _caller(self, topic: str, style: str, part: str, count: int) -> str:
        statement, call = self._use(style, part)
        imports = [f"from {self.plan.package}.{self.sibling} import is_positive"]
        imports += [statement] * (style != "local")
        others = ["is_positive(value)", "abs(value)", "round(value, 1)"]
        others += [f"{self.lookalike}(value)"] * 3 * (style == "pair")
        # Always the last function, which in a large file is past what the editor first shows.
        calling = {count - 1, *self.rng.sample(range(count), 2 + count // 40)}
        names = self.rng.sample([(action, noun) for action in _ACTIONS for noun in NOUNS], count)
        blocks = [f'"""Work on {topic}."""\n\n' + "\n".join(imports)]
        for number, (action, noun) in enumerate(names):
            used = call if number in calling else self.rng.choice(others)
            body = self.rng.choice(_SHAPES).format(call=used, number=self.rng.randint(2, 9))
            if style == "local" and number in calling:
                body = f"    {statement}\n\n{body}"
            note = f'    """{action.title()} the {noun} of one entry in {topic}."""'
            blocks.append(f"def {action}_{noun}(value):\n{note}\n{body}")
        return "\n\n\n".join(blocks) + "\n"

    def _test(self, style: str) -> str:
        statement, call = self._use(style, "tests")
        whole = self.rng.randint(1, 90)
        check = f"    value = {whole}.125\n    assert {call} == {whole}.12"
        return f"{statement}\n\n\ndef test_cuts_to_two_decimals():\n{check}\n"
