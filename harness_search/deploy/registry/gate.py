"""The gate: it runs a candidate and the live version itself, and compares them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from harness_search.common.data import as_text, digest
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.deploy.registry import checks
from harness_search.deploy.registry.checks import Check
from harness_search.deploy.registry.evaluator import Evaluator
from harness_search.deploy.registry.policy import Policy
from harness_search.deploy.registry.store import Version
from harness_search.harness import folder as harness_folder
from harness_search.harness.edit import SetSkill
from harness_search.harness.schema import Harness, Skill
from harness_search.runs.results import Measurement, measure_all
from harness_search.runs.run import Job, Run, Subject
from harness_search.task.case import Case

type Measuring = Callable[[Path], AbstractContextManager[Run]]
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Gate:
    version: int
    checks: Sequence[Check]
    basis: Mapping[str, str]
    """A hash of each thing that the result depends on. If one changes, the result is stale."""
    spent_usd: float | None = 0.0
    run_dir: str | None = None

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def basis_of(evaluator: Evaluator, version: Version) -> dict[str, str]:
    store = evaluator.store
    support = checks.supporters(store, version.edit, version.scope)
    return evaluator.basis | {
        "candidate": version.harness.hash,
        "incumbent": str(store.live(version.scope).id),
        "narrower evidence": digest([one.id for one in support]),
        "rollbacks": str(len(store.events(version.id, "rollback"))),
    }


def changed(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [name for name in now if then.get(name) != now[name]]


def run_gate(evaluator: Evaluator, version: Version, before: Harness, measuring: Measuring) -> Gate:
    store, policy, basis = evaluator.store, evaluator.policy, basis_of(evaluator, version)
    found = [
        checks.locks(version.edit, before, evaluator.locked),
        checks.critic(evaluator, version.edit, before),
        checks.unseen(evaluator, version.edit, before),
    ]
    promoted = bool(store.events(version.id, "promote"))
    if promotion := checks.promotion(evaluator, version.edit, before, promoted):
        found, policy = found + promotion, policy.stricter()
    folder = evaluator.folder(f"gate-{version.id}", basis, len(store.events(version.id, "gate")))
    found.append(checks.uses(evaluator, folder.name))
    if not all(check.passed for check in found):
        return Gate(version.id, found, basis)
    with measuring(folder) as run:
        found += compare(evaluator, run, policy, version, before)
        return Gate(version.id, found, basis, run.ledger.spent_usd, str(folder))


def compare(
    evaluator: Evaluator, run: Run, policy: Policy, version: Version, before: Harness
) -> Iterator[Check]:
    """The checks that rest on rollouts."""
    old, new = measure(evaluator, run, before, version.harness)
    assert new.gain is not None
    assert new.p_value is not None
    gain, (fixed, broken) = new.gain.value, _changes(old, new, evaluator.held_out)
    detail = f"{totals(old, new, evaluator.held_out)}, {100 * gain:+.1f} points"
    if checks.prunes(version.edit, before):
        allowed = f"a pruning may lose {100 * policy.margin:.1f}"
        yield Check("gain", gain >= -policy.margin - _ROUNDING, f"{detail}; {allowed}")
    else:
        size = policy.size_penalty * max(0, _size(version.harness) - _size(before)) / 1000
        cost = policy.cost_penalty * _doublings(old, new)
        bar = f"margin {100 * policy.margin:.1f} + size {100 * size:.1f} + cost {100 * cost:.1f}"
        yield Check("gain", gain > policy.margin + size + cost, f"{detail}; must beat {bar}")
        changed = f"{fixed} better and {broken} worse of {new.cases} cases"
        odds = f"p = {new.p_value:.4f}; at most {policy.alpha:g}"
        yield Check("chance", new.p_value <= policy.alpha, f"{changed}, {odds}")
    for guard in policy.guarded:
        group = [case for case in evaluator.held_out if _is_in(case, guard)]
        held = bool(group) and change(old, new, group) > -_ROUNDING
        yield Check(f"guard {guard}", held, totals(old, new, group))
    for step in version.edit:
        if isinstance(step, SetSkill) and step.skill and step.skill.keywords:
            cued = [c for c in evaluator.held_out if _is_cued(run, version.harness, step.skill, c)]
            helps = change(old, new, cued) > _ROUNDING
            yield Check(f"lesson {step.name}", helps, f"where cued, {totals(old, new, cued)}")


def measure(
    evaluator: Evaluator, run: Run, before: Harness, after: Harness
) -> tuple[Measurement, Measurement]:
    """In one run, so that a request which both send gets the same reply."""
    if not evaluator.held_out:
        raise BadInput(f"{evaluator.task.name} has no case in the test split; add cases")
    subjects = {"incumbent": Subject(before), "candidate": Subject(after)}
    old, new = measure_all(run, subjects, evaluator.held_out, evaluator.policy.trials).values()
    if causes := [*old.ungraded, *new.ungraded]:
        raise HarnessSearchError(f"{len(causes)} rollouts have no score, as {causes[0]}")
    return old, new


def _is_in(case: Case, guard: str) -> bool:
    column, _, value = guard.partition("=")
    own = {"group": case.group, "expected": case.expected}
    return as_text(own[column] if column in own else case.data.get(column)) == value


def _is_cued(run: Run, harness: Harness, skill: Skill, case: Case) -> bool:
    rollout = run.rollout(Job(Subject(harness), case))
    results = [call.text for call in rollout.trajectory.calls] if rollout else []
    return any(map(skill.fires_on, [case.input, *results]))


def change(old: Measurement, new: Measurement, cases: Sequence[Case]) -> float:
    return fmean(new.scores[case.id] - old.scores[case.id] for case in cases) if cases else 0.0


def _changes(old: Measurement, new: Measurement, cases: Sequence[Case]) -> tuple[int, int]:
    gains = [change(old, new, [case]) for case in cases]
    return sum(gain > _ROUNDING for gain in gains), sum(gain < -_ROUNDING for gain in gains)


def totals(old: Measurement, new: Measurement, cases: Sequence[Case]) -> str:
    if not cases:
        return f"0 of {new.cases} held-out cases, so it is untested"
    before, after = (round(sum(one.scores[case.id] for case in cases), 1) for one in (old, new))
    return f"{before:g}/{len(cases)} -> {after:g}/{len(cases)}"


def _size(harness: Harness) -> int:
    return sum(map(len, harness_folder.render(harness.content()).values()))


def _doublings(old: Measurement, new: Measurement) -> float:
    """Of the cost of a case: in dollars, or in tokens if the model has no price."""
    if old.usd_per_case and new.usd_per_case:
        return max(0.0, math.log2(new.usd_per_case / old.usd_per_case))
    return max(0.0, math.log2(max(new.tokens_per_case, 1) / max(old.tokens_per_case, 1)))
