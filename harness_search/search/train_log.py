"""The rollouts that a proposer may read: those of train cases, with their diagnoses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_search.agents.rollout import Rollout
from harness_search.harness.schema import Harness
from harness_search.runs.journal import RolloutKey
from harness_search.runs.run import Job, Run, Subject
from harness_search.task.case import Case

if TYPE_CHECKING:
    from harness_search.search.diagnosis import Diagnosis, Diagnostician

UNREADABLE = 3


class TrainLog:
    def __init__(
        self, run: Run, cases: Iterable[Case], diagnostician: "Diagnostician | None"
    ) -> None:
        self.cases = {case.id: case for case in cases if case.split == "train"}
        self._run, self._diagnostician = run, diagnostician
        self._jobs: dict[RolloutKey, Job] = {}
        self._diagnoses: dict[RolloutKey, Diagnosis | None] = {}

    def add(self, job: Job, mode: str | None) -> str | None:
        """Give the rollout's failure mode, which a diagnosis may sharpen."""
        if job.case.id not in self.cases:
            return mode
        self._jobs[job.key] = job
        if mode and self._diagnostician and job.key not in self._diagnoses:
            rollout = self._run.rollout(job)
            assert rollout is not None
            self._diagnoses[job.key] = self._diagnostician.diagnose(rollout, job.case)
            if len(self._diagnoses) == UNREADABLE and not any(self._diagnoses.values()):
                self._run.report(
                    f"warning: the first {UNREADABLE} replies of --diagnosis-model could not be "
                    "read, though they are paid for; name a stronger model in a new run"
                )
        diagnosis = self._diagnoses.get(job.key)
        return diagnosis.mode if diagnosis else mode

    def rollouts(self, jobs: Sequence[Job] | None = None) -> list[Rollout]:
        """By default, all that were added."""
        rollouts = []
        for job in self._jobs.values() if jobs is None else jobs:
            if rollout := self._run.rollout(job):
                if diagnosis := self._diagnoses.get(job.key):
                    feedback = f"{rollout.score.feedback}\n{diagnosis}".strip()
                    rollout = replace(rollout, score=replace(rollout.score, feedback=feedback))
                rollouts.append(rollout)
        return rollouts

    def try_case(self, harness: Harness, case: str) -> Rollout | None:
        job = Job(Subject(harness), self.cases[case])
        self._run.measure([job])
        return self._run.rollout(job)
