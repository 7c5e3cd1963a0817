"""The list of a run's cases on the page: its columns, its rows and its filters."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan
from statistics import fmean

from harness_search.common.data import Json
from harness_search.common.errors import one_line
from harness_search.harness.trajectory import HANDED_OVER
from harness_search.reports import words
from harness_search.reports.runs import RunRecord, Sample
from harness_search.runs.entries import CaseText
from harness_search.runs.no_model import NO_MODEL
from harness_search.runs.records import Graded
from harness_search.runs.roles import BASELINE, MODEL, WITH_FALLBACK

_OUTCOMES: Sequence[tuple[str, str, Callable[[Graded], bool]]] = (
    ("handed-over", "Handed over", lambda one: one.mode == HANDED_OVER),
    ("fallback", "Taken by the fallback", lambda one: one.went_to_fallback),
    ("unfamiliar", "Unlike the train cases", lambda one: one.is_unfamiliar),
)


@dataclass(frozen=True)
class CaseList:
    title: str
    columns: Mapping[str, Sample]
    """By the measurement's name."""
    planned: Sequence[CaseText]
    is_train: bool

    @classmethod
    def of(cls, run: RunRecord, baseline: Sample | None) -> "CaseList":
        cases, samples = (run.plan.cases, dict(run.samples)) if run.plan else _so_far(run)
        if baseline and baseline.run is not run:
            samples[BASELINE] = baseline
        if run.without_model:
            samples[NO_MODEL] = run.without_model
        columns = {name: one for name, one in samples.items() if one.graded}
        return cls(run.label + ("" if run.plan else " (train cases)"), columns, cases, not run.plan)

    @cached_property
    def cases(self) -> list[CaseText]:
        """Those that ran, beginning with those whose scores differ most."""

        def order(case: CaseText) -> tuple[float, float]:
            known = self._scores(case).values()
            return min(known) - max(known), min(known)

        return sorted(filter(self._scores, self.planned), key=order)

    def as_json(self) -> Json:
        return {
            "title": self.title,
            "is_train": self.is_train,
            "columns": [*map(words.label, self.columns)],
            "rows": [*map(self._row, self.cases)],
            "filters": list(self._filters()),
        }

    def _scores(self, case: CaseText) -> dict[str, float]:
        return {n: one.scores[case.id] for n, one in self.columns.items() if case.id in one.scores}

    def _row(self, case: CaseText) -> Json:
        expected = one_line((case.expected or "")[:200], 80)
        return {
            "id": case.id,
            "text": one_line(case.input[:500], 160),
            "expected": f"{case.step_kind} step: {expected}" if case.step_kind else expected,
            "badges": [badge(one.by_case.get(case.id, ())) for one in self.columns.values()],
        }

    def _filters(self) -> Iterator[Json]:
        """Each has the numbers of its rows. One of a failure mode is in its column's `group`."""
        scores = [*map(self._scores, self.cases)]
        judged = next((n for n in ("best", WITH_FALLBACK, "harness") if n in self.columns), "start")
        passes = {
            ("differ", "Scores differ"): [len({*one.values()}) > 1 for one in scores],
            ("failing", "Still failing"): [one.get(judged, 1) < 1 for one in scores],
        }
        if judged == "best":
            gains = [one.get("best", nan) - one.get("start", nan) for one in scores]
            passes["fixed", "Fixed by the search"] = [gain > 0 for gain in gains]
            passes["broken", "Broken by the search"] = [gain < 0 for gain in gains]
        own = self.columns[judged].by_case if judged in self.columns else {}
        for key, label, holds in _OUTCOMES:
            if any(found := [any(map(holds, own.get(case.id, ()))) for case in self.cases]):
                passes[key, label] = found
        if judged in self.columns and (unwanted := self.columns[judged].unwanted):
            ids = {case for cases in unwanted.values() for case in cases}
            passes["unwanted", "Unwanted calls"] = [case.id in ids for case in self.cases]
        for kind in sorted({case.step_kind for case in self.cases if case.step_kind}):
            passes[kind, f"{kind.capitalize()} steps"] = [c.step_kind == kind for c in self.cases]
        for (key, label), passed in passes.items():
            yield {"key": key, "label": label, "rows": [at for at, yes in enumerate(passed) if yes]}
        numbers = {case.id: at for at, case in enumerate(self.cases)}
        for name, sample in self.columns.items():
            by_mode = defaultdict[str, set[int]](set)
            for one in sample.graded:
                for mode in sample.faults(one) if one.case in numbers else ():
                    by_mode[mode].add(numbers[one.case])
            for mode, rows in sorted(by_mode.items(), key=lambda item: -len(item[1])):
                named = {"key": mode_filter(name, mode), "label": words.mode(mode)}
                yield named | {"group": words.label(name), "rows": sorted(rows)}


def badge(trials: Sequence[Graded]) -> tuple[str, str]:
    """Its text and its style. A score is rounded down, so that only a pass shows 100%."""
    if not trials:
        return words.NONE, ""
    if all(one.mode == HANDED_OVER for one in trials):
        return "handed over", "handover"
    score = fmean(one.score or 0.0 for one in trials)
    return f"{int(100 * score + 1e-6)}%", "pass" if score >= 1 else "part" if score else "fail"


def mode_filter(column: str, mode: str) -> str:
    return f"{column}/{mode}"


def _so_far(run: RunRecord) -> tuple[Sequence[CaseText], dict[str, Sample]]:
    """Before the final test there are only the search's own rollouts to show."""
    cases = run.search.train if run.search else ()
    trials = 1 + max((trial for *_, trial in run.graded), default=0)
    candidates = {"start": (), "best": run.best} if run.best else {"start": ()}
    return cases, {
        name: run.sample(name, MODEL, run.harnesses.get(edits, ""), cases, trials)
        for name, edits in candidates.items()
    }
