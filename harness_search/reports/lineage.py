"""Each edit of a search: where it came from, what it promised and what it did."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from harness_search.reports.runs import RunRecord
from harness_search.runs.roles import MODEL

type _Scores = Mapping[tuple[str, int], float]


@dataclass(frozen=True)
class Tally:
    """Rollouts of the search with and without an edit. The search picked them: it is no claim."""

    compared: int = 0
    better: int = 0
    worse: int = 0


@dataclass(frozen=True)
class EditRecord:
    number: int
    """Counted from 1, as the search shows it."""
    parent: tuple[int, ...]
    summary: str
    failure_class: str
    parts: tuple[str, ...]
    prediction: str
    kept: bool
    outcome: Tally
    remark: str
    """The strategy's last word on it."""
    diff: str


def lineage(run: RunRecord) -> list[EditRecord]:
    tested = {case.id for case in run.plan.cases} if run.plan else set()
    by_harness: defaultdict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    for (role, harness, case, trial), graded in run.graded.items():
        if role == MODEL and case not in tested:
            by_harness[harness][case, trial] = graded.score or 0.0
    scores = {frozenset(edits): by_harness[harness] for edits, harness in run.harnesses.items()}
    return [
        EditRecord(
            number=one.number + 1,
            parent=tuple(number + 1 for number in one.parent),
            summary=one.edit.summary,
            failure_class=one.edit.failure_class,
            parts=tuple(sorted(one.edit.parts)),
            prediction=one.edit.prediction,
            kept=one.number in run.best,
            outcome=_outcome(one.number, scores),
            # Whether it was kept may have changed since the strategy said so.
            remark=run.verdicts.get(one.number, "").split(": ", 1)[-1],
            diff=one.diff,
        )
        for one in run.proposed
    ]


def _outcome(edit: int, scores: Mapping[frozenset[int], _Scores]) -> Tally:
    """Of the harnesses that differ by this edit alone, the two that share the most rollouts."""
    tallies = (
        _tally(scores.get(edits - {edit}, {}), after)
        for edits, after in scores.items()
        if edit in edits
    )
    return max(tallies, key=lambda tally: tally.compared, default=Tally())


def _tally(before: _Scores, after: _Scores) -> Tally:
    changes = [after[key] - before[key] for key in before.keys() & after.keys()]
    return Tally(len(changes), sum(c > 0 for c in changes), sum(c < 0 for c in changes))
