"""A seeded refactoring: the names involved, and the request for it."""

# ruff: noqa: SIM905 - a list literal would take a line for each word

import random
from dataclasses import dataclass

KINDS = ("rename", "move", "merge", "parameter")

_PACKAGES = "ledgerly shipyard gristmill tollgate waybill storefront paywheel depot".split()
_HOMES = "helpers utils numbers_kit measures arithmetic toolkit".split()
_SIBLINGS = "checks guards bounds limits".split()
_DESTINATIONS = "common shared basics primitives".split()
_VERBS = "round clamp scale adjust convert settle normalize estimate".split()
NOUNS = "amount weight price volume balance fee margin rate discount duty refund deposit".split()
_PARAMETERS = (
    ("source", "'core'", "'web'", "'batch'"),
    ("log", "None", "True", "False"),
    ("priority", "0", "10", "5"),
)


@dataclass(frozen=True)
class Plan:
    seed: str
    kind: str
    package: str
    home: str
    """The module that defines the function."""
    sibling: str
    destination: str
    function: str
    new_name: str
    parameter: str
    default: str
    values: dict[str, str]
    """What callers pass for the new parameter, by subpackage."""

    @classmethod
    def draw(cls, seed: str, kind: str) -> "Plan":
        rng = random.Random(seed)
        modules = (rng.choice(names) for names in (_PACKAGES, _HOMES, _SIBLINGS, _DESTINATIONS))
        package, home, sibling, destination = modules
        noun, (verb, new_verb) = rng.choice(NOUNS), rng.sample(_VERBS, 2)
        parameter, default, api, jobs = rng.choice(_PARAMETERS)
        return cls(
            *(seed, kind, package, home, sibling, destination),
            *(f"{verb}_{noun}", f"{new_verb}_{noun}", parameter, default),
            {"api": api, "jobs": jobs},
        )

    def request(self) -> str:
        package, function = self.package, f"`{self.function}`"
        home, destination = f"`{package}/{self.home}.py`", f"`{package}/{self.destination}.py`"
        change = {
            "rename": f"Rename the function {function} in {home} to `{self.new_name}`. Update "
            "every import and call, the package's public exports and the tests. Leave no alias "
            "under the old name.",
            "move": f"Move the function {function} from {home} to a new file, {destination}, with "
            "the imports it needs. Update everything that uses it, the package's public exports "
            "and the tests. It must no longer be importable from the old module.",
            "merge": f"Merge {home} and `{package}/{self.sibling}.py` into a new file, "
            f"{destination}, and delete the two old files. Update everything that uses them, the "
            "package's public exports and the tests.",
            "parameter": f"Give the function {function} in {home} a last parameter, "
            f"`{self.parameter}={self.default}`, without changing its body. "
            + "".join(
                f"Every call under `{package}/{part}/` must pass `{self.parameter}={value}`. "
                for part, value in self.values.items()
            )
            + "Calls in the tests must pass the default explicitly. Leave other calls alone.",
        }[self.kind]
        return f"The repository is in /workspace. {change} Change no other code."
