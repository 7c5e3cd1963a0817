"""The trajectories that the page carries, in packs that the browser opens only when asked."""

import base64
import gzip
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.reports import words
from harness_search.reports.runs import RunRecord, Sample
from harness_search.reports.sources import Sources
from harness_search.runs.conversations import read_conversation
from harness_search.runs.entries import CaseText
from harness_search.runs.journal import Journal
from harness_search.runs.roles import MODEL

MAX_TEXT_CHARS = 4000
MAX_PACKED_MB = 12
"""So that the page can be sent by mail."""
MAX_UNPACKED_MB = 100
"""So that it builds quickly."""
CASES_PER_PACK = 16


@dataclass(frozen=True)
class _Panel:
    title: str
    cases: Sequence[CaseText]
    columns: Mapping[str, Sample]


@dataclass
class Viewer:
    index: list[Json] = field(default_factory=list)
    """For each panel, its columns and each case's id, first words, scores and pack."""
    packs: list[str] = field(default_factory=list)
    cases: int = 0
    left_out: int = 0


def build_viewer(sources: Sources) -> Viewer:
    """Where not all fit, panels take turns, each starting with the cases that differ most."""
    viewer, turns = Viewer(), []
    for panel in _panels(sources):
        rows: list[Json] = []
        viewer.index.append({"title": panel.title, "columns": list(panel.columns), "cases": rows})
        ranked = sorted(panel.cases, key=lambda case: _interest(_scores(panel, case)))
        batches = enumerate(batched(ranked, CASES_PER_PACK))
        turns += [(turn, panel, cases, rows) for turn, cases in batches]
    packed = unpacked = 0
    with ExitStack() as stack:
        journals: dict[Path, Journal] = {}
        for _, panel, cases, rows in sorted(turns, key=lambda turn: turn[0]):
            number = None
            if packed < MAX_PACKED_MB * 2**20 and unpacked < MAX_UNPACKED_MB * 2**20:
                for folder in {one.run.folder for one in panel.columns.values()} - journals.keys():
                    journals[folder] = stack.enter_context(Journal.reading(folder))
                raw = json.dumps([_case(panel, case, journals) for case in cases]).encode()
                number = len(viewer.packs)
                viewer.packs.append(base64.b64encode(gzip.compress(raw, 3, mtime=0)).decode())
                packed, unpacked = packed + len(viewer.packs[-1]), unpacked + len(raw)
            viewer.cases += len(cases)
            viewer.left_out += len(cases) * (number is None)
            for place, case in enumerate(cases):
                row = {"id": case.id, "text": one_line(case.input[:400], 120)}
                rows.append(row | {"scores": _scores(panel, case), "pack": number, "at": place})
    return viewer


def _panels(sources: Sources) -> Iterator[_Panel]:
    baselines = {pair.chosen: pair.baseline for pair in sources.pairs}
    for run in dict.fromkeys([*baselines, *sources.runs]):
        cases, samples = (run.plan.cases, dict(run.samples)) if run.plan else _so_far(run)
        if (baseline := baselines.get(run)) and baseline.run is not run:
            samples["baseline"] = baseline
        columns = {words.label(name): one for name, one in samples.items() if one.graded}
        ran = [case for case in cases if any(case.id in one.scores for one in columns.values())]
        if ran:
            yield _Panel(run.label + ("" if run.plan else " (train cases)"), ran, columns)


def _so_far(run: RunRecord) -> tuple[Sequence[CaseText], dict[str, Sample]]:
    """Before the final test there are only the search's own rollouts to show."""
    cases = run.search.train if run.search else ()
    trials = 1 + max((trial for *_, trial in run.graded), default=0)
    candidates = {"start": (), "best": run.best} if run.best else {"start": ()}
    return cases, {
        name: run.sample(name, MODEL, run.harnesses.get(edits, ""), cases, trials)
        for name, edits in candidates.items()
    }


def _scores(panel: _Panel, case: CaseText) -> list[float | None]:
    scores = (one.scores.get(case.id) for one in panel.columns.values())
    return [score and round(score, 4) for score in scores]


def _interest(scores: Sequence[float | None]) -> tuple[float, float]:
    known = [score for score in scores if score is not None]
    return min(known) - max(known), min(known)


def _case(panel: _Panel, case: CaseText, journals: Mapping[Path, Journal]) -> Json:
    columns = []
    for one in panel.columns.values():
        keys = ((one.role, one.harness, case.id, n) for n in one.trials.get(case.id, ()))
        rollouts = map(journals[one.run.folder].rollout, keys)
        columns.append([_rollout(rollout) for rollout in rollouts if rollout])
    ran = next(one for one in panel.columns.values() if case.id in one.trials)
    messages = read_conversation(journals[ran.run.folder], case.id)
    return {
        "input": _cut(case.input),
        "messages": [(role, _cut(text)) for role, text in messages],
        "expected": _cut(case.expected or ""),
        "columns": columns,
    }


def _rollout(rollout: Rollout) -> Json:
    trajectory = rollout.trajectory
    return {
        "score": rollout.score.value,
        "mode": rollout.mode,
        "feedback": _cut(rollout.score.feedback),
        "answer": _cut(trajectory.answer),
        "events": [
            [e.kind, e.agent, e.name, _cut(as_text(e.arguments)), e.status, _cut(e.text)]
            for e in trajectory.events
        ],
    }


def _cut(text: str) -> str:
    more = len(text) - MAX_TEXT_CHARS
    return text if more <= 0 else f"{text[:MAX_TEXT_CHARS]}\n[{more:,} more characters left out]"
