"""A lesson is a skill with keywords. Its evidence and its expiry come from the audit trail."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from harness_search.common.data import as_text
from harness_search.deploy.registry import checks
from harness_search.deploy.registry.checks import Check
from harness_search.deploy.registry.evaluator import REPORTED, Evaluator
from harness_search.deploy.registry.gate import Gate, change, changed, measure, totals
from harness_search.deploy.registry.store import AuditEvent, Store, Version
from harness_search.harness.edit import SetSkill
from harness_search.harness.schema import Harness
from harness_search.runs.run import Run

DAY_S = 86_400
NEW_REPORTS = 10
MIX_SHIFT = 0.25
"""The share of failures that must be of other kinds than before."""
_MEASURED = ("init", "adopt", "recheck")


@dataclass(frozen=True)
class Lesson:
    name: str
    cue: Sequence[str]
    action: str
    evidence: str
    expires_at: float


@dataclass(frozen=True)
class Recheck:
    reasons: Sequence[str]
    """Why it was due. With none, nothing was run."""
    live: Gate | None = None
    """The live version against its parent, and each lesson against its absence."""
    pruning: Gate | None = None
    """That of the version which was proposed, without the lessons that no longer help."""


def lessons_of(store: Store, version: Version) -> list[Lesson]:
    names = [name for name, skill in version.harness.skills.items() if skill.keywords]
    return [_lesson(store, version, name) for name in names]


def _lesson(store: Store, version: Version, name: str) -> Lesson:
    skill = version.harness.skills[name]
    holders = takewhile(lambda one: one.harness.skills.get(name) == skill, store.lineage(version))
    events = [event for one in holders for event in store.events(one.id, *_MEASURED)]
    events.sort(key=lambda event: event.id)
    evidence, since = "none: it is in the starting harness", events[0].at
    for event in events:
        for check in event.detail.get("checks", ()):
            if check["name"] == f"lesson {name}" and check["passed"]:
                evidence, since = f"v{event.version}: {check['detail']}", event.at
    expires_at = since + store.policy(version.scope).lesson_days * DAY_S
    return Lesson(name, skill.keywords, skill.text, evidence, expires_at)


def reasons_to_recheck(evaluator: Evaluator, live: Version) -> list[str]:
    store = evaluator.store
    last = store.events(live.id, *_MEASURED)[-1]
    reasons = [f"changed: {name}" for name in changed(last.detail["basis"], evaluator.basis)]
    if _has_shifted(evaluator, last):
        reasons.append("changed: mix of failures")
    expired = (one for one in lessons_of(store, live) if one.expires_at <= store.clock())
    return reasons + [f"expired: {one.name}" for one in expired if _is_free(evaluator, one.name)]


def check_lessons(evaluator: Evaluator, run: Run, live: Version) -> tuple[list[Check], Harness]:
    """A check for each lesson, and the harness without those that fail.

    They are taken out in turn, so that of two lessons which teach the same, one stays.
    """
    found, lean = [], live.harness
    for lesson in lessons_of(evaluator.store, live):
        if _is_free(evaluator, lesson.name):
            without = SetSkill(name=lesson.name, skill=None).apply(lean)
            old, new = measure(evaluator, run, without, live.harness)
            helps = change(old, new, evaluator.held_out) > evaluator.policy.margin
            detail = f"without and with it, {totals(old, new, evaluator.held_out)}"
            found.append(Check(f"lesson {lesson.name}", helps, detail))
            lean = lean if helps else without
    return found, lean


def _is_free(evaluator: Evaluator, name: str) -> bool:
    return checks.locks((SetSkill(name=name, skill=None),), Harness(), evaluator.locked).passed


def _has_shifted(evaluator: Evaluator, since: AuditEvent) -> bool:
    """By the total variation between the kinds of earlier and later reports."""
    own = (case for case in evaluator.cases if not case.id.startswith(REPORTED))
    answers = Counter(as_text(case.expected) for case in own)
    old, new = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for report in evaluator.reports():
        expected = as_text(report.expected)
        kind = report.label, expected if answers[expected] > 1 else ""  # if it is a class
        (new if report.at > since.at else old)[kind] += 1
    if new.total() < NEW_REPORTS:
        return False
    alike = sum(min(old[kind] / old.total(), new[kind] / new.total()) for kind in old)
    return 1 - alike >= MIX_SHIFT
