"""What a scope's evidence is measured on: the owner's task and model, and the reported cases."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness_search.common.data import as_text, digest
from harness_search.deploy.registry.policy import Forbidden
from harness_search.deploy.registry.store import MESSAGES, ReportedCase, Store
from harness_search.harness.bank import MAX_STEPS
from harness_search.harness.schema import Harness
from harness_search.runs.fingerprint import fingerprint
from harness_search.runs.progress import Watcher
from harness_search.runs.roles import MODEL
from harness_search.runs.run import Limits, Run, open_run
from harness_search.search.proposers.brief import Brief
from harness_search.search.solved_steps import solved_steps, whole_groups
from harness_search.task.case import Case, Split
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.tasks import load_task
from harness_search.task.labels import labels_of
from harness_search.task.splits import identity
from harness_search.task.task import Task

REPORTED = "report-"


class Evaluator:
    """A scope's task, policy and cases as they are now, and the runs that measure on them."""

    def __init__(self, store: Store, scope: str) -> None:
        self.store, self.scope, self.policy = store, scope, store.policy(scope)
        self.task = load_task(self.policy.task, **self.policy.options)
        self.locked = sorted({*self.task.locked, *self.policy.locked})
        own, self._reports = load_cases(self.task), store.reports(scope)
        self.cases = own + self._reported(own)
        self.held_out = self.split("test")
        # Taken before any rollout, since tools may change what it reads.
        self.basis = fingerprint(self.task, []) | {
            "cases": digest(self.held_out),
            "model": digest(self.policy.model),
            "policy": digest(self.policy.model_dump(exclude={"model"}), self.locked),
        }

    def reports(self) -> list[ReportedCase]:
        return [report for report in self._reports if report.split != "drop"]

    def split(self, name: Split) -> list[Case]:
        return [case for case in self.cases if case.split == name]

    def identity(self, case: Case) -> str:
        return identity(case, stateful=self.task.uses_case_data)

    def uses(self, besides: str = "") -> int:
        """Of the most used held-out case, so that adding a case does not reset the count."""
        query = "SELECT count(*) FROM uses WHERE held_out = ? AND run != ?"
        keys = map(self.identity, self.held_out)
        return max((self.store.value(query, key, besides) for key in keys), default=0)

    def task_to_search(self) -> Task:
        """With the reported cases, and with the policy's locks on whole parts."""
        # A strategy chooses by validation, and would be blind to a failure that only train has.
        validating = {case.id for case in self._train_reports()[2::3]}
        cases = [replace(c, split="val") if c.id in validating else c for c in self.cases]
        return replace(self.task, cases=cases, locked=[p for p in self.locked if "." not in p])

    def with_reports(self, harness: Harness) -> Harness:
        """Its bank takes in the reported cases that a search trains on."""
        task, bank = self.task_to_search(), harness.bank
        train = (case for case in load_cases(task) if case.split == "train")
        if not bank or not (reported := {c.id: c for c in train if c.id.startswith(REPORTED)}):
            return harness
        new = solved_steps(task, [*reported.values()], labels_of(self.cases), {})
        steps = whole_groups([*(s for s in bank.steps if s.case not in reported), *new], MAX_STEPS)
        return harness.model_copy(update={"bank": bank.model_copy(update={"steps": steps})})

    def mark_searched(self) -> int:
        """Bar the train reports, and any of the same problem, from the held-out set."""
        train = set(map(self.identity, self.split("train")))
        with self.store.transaction():
            self.require_current()
            for report in self._reports:
                if self.identity(_case(report)) in train:
                    self.store.sql("UPDATE reports SET searched = 1 WHERE id = ?", report.id)
        return len(self._train_reports())

    def require_current(self) -> None:
        """Loading a task is slow, so it comes before the file is locked."""
        reports = self.store.reports(self.scope)
        held = [[one for one in some if one.split == "test"] for some in (reports, self._reports)]
        if held[0] != held[1] or self.policy != self.store.policy(self.scope):
            raise Forbidden("the policy or the held-out set has just changed; try again")

    def brief(self, harness: Harness, cases: Sequence[Case]) -> Brief:
        """Lets the critic compare an edit of the harness with these cases."""
        by_id = {case.id: case for case in cases}
        return Brief(self.task, harness, by_id, (), None, (), 1, list, lambda *_: None)

    def folder(self, name: str, *keys: object) -> Path:
        """Named by all that its results depend on, so that repeating a command resumes it."""
        runs = self.store.path.with_name(f"{self.store.path.name}.runs")
        runs.mkdir(mode=0o700, exist_ok=True)  # it holds reported cases
        return runs / f"{name}-{digest(self.basis, self.scope, keys)[:12]}"

    @contextmanager
    def measuring(
        self,
        folder: Path,
        budget_usd: float | None = None,
        workers: int | None = None,
        on_progress: Watcher | None = None,
    ) -> Iterator[Run]:
        """One use of the held-out cases, which counts even if it is broken off."""
        limits, models = Limits(budget_usd, None, workers), {MODEL: self.policy.model}
        with open_run(self.task, self.held_out, models, {}, folder, limits, on_progress) as run:
            with self.store.transaction():
                for key in map(self.identity, self.held_out):
                    self.store.sql("INSERT OR IGNORE INTO uses VALUES (?, ?)", key, folder.name)
            yield run

    def _train_reports(self) -> list[Case]:
        return [case for case in self.split("train") if case.id.startswith(REPORTED)]

    def _reported(self, own: Sequence[Case]) -> list[Case]:
        """Each problem once, so that a held-out case is never a train case too."""
        needs_answer = all(case.expected is not None for case in own)
        seen, cases = set(map(self.identity, own)), []
        searched = {self.identity(_case(report)) for report in self._reports if report.searched}
        for report in sorted(self._reports, key=lambda report: report.split != "test"):
            case = _case(report)
            key = self.identity(case)
            has_answer = case.expected is not None and as_text(case.expected).strip()
            if report.split != "drop" and key not in seen and (has_answer or not needs_answer):
                seen.add(key)
                cases.append(replace(case, split="train") if key in searched else case)
        return cases


def _case(report: ReportedCase) -> Case:
    split: Split = "test" if report.split == "test" else "train"
    text = unicodedata.normalize("NFC", report.input)  # as a task's own cases are
    data = dict(report.data)
    messages = data.pop(MESSAGES, ())
    return Case(f"{REPORTED}{report.id}", text, report.expected, data, split, messages=messages)
