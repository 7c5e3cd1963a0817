"""Each edit of a search: where it came from, what it promised and what it did."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from harness_search.harness.edit import Edit
from harness_search.harness.schema import Harness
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
    repeats: int | None
    """The first edit with the same summary, if that is another."""
    replaced: Mapping[str, int]
    """Of a kept edit: the parts in which a later kept edit undoes it, and that edit."""
    is_replaced: bool
    """It was kept, but nothing of it is left."""


def lineage(run: RunRecord) -> list[EditRecord]:
    tested = {case.id for case in run.plan.cases} if run.plan else set()
    by_harness: defaultdict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    for (role, harness, case, trial), graded in run.graded.items():
        if role == MODEL and case not in tested:
            by_harness[harness][case, trial] = graded.score or 0.0
    scores = {frozenset(edits): by_harness[harness] for edits, harness in run.harnesses.items()}
    firsts = {one.edit.summary: one.number for one in reversed(run.proposed)}
    edits = {one.number: one.edit for one in run.proposed}
    start = run.stored_harness(run.harnesses.get(())) or Harness()
    undone = _undone(start, {number: edits[number] for number in run.best if number in edits})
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
            repeats=first + 1 if (first := firsts[one.edit.summary]) != one.number else None,
            replaced={one.edit.operations[at].part: n + 1 for at, n in undone[one.number].items()},
            is_replaced=len(undone[one.number]) == len(one.edit.operations),
        )
        for one in run.proposed
    ]


def _undone(start: Harness, kept: Mapping[int, Edit]) -> defaultdict[int, dict[int, int]]:
    """By edit and the place of its operation: the later edit after which it makes no difference."""
    found, harness, numbers = defaultdict[int, dict[int, int]](dict), start, list(kept)
    for place, number in enumerate(numbers):
        for at, operation in enumerate(kept[number].operations):
            without, harness = harness, operation.apply(harness)
            for later in numbers[place + 1 :] if without != harness else ():
                if kept[later].apply(without) == kept[later].apply(harness):
                    found[number].setdefault(at, later)
    return found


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
