"""The rollouts that a proposer may read: those of train cases, with their diagnoses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness_search.agents.rollout import Rollout
from harness_search.harness.schema import Harness
from harness_search.runs.journal import RolloutKey
from harness_search.runs.run import Job, Run, Subject
from harness_search.search.failure_modes import FailureModes
from harness_search.task.case import Case


class TrainLog:
    def __init__(self, run: Run, cases: Iterable[Case], modes: FailureModes) -> None:
        self.cases = {case.id: case for case in cases if case.split == "train"}
        self._run, self._modes = run, modes
        self._jobs: dict[RolloutKey, Job] = {}

    def add(self, job: Job) -> None:
        if job.case.id in self.cases:
            self._jobs[job.key] = job

    def has(self, job: Job) -> bool:
        return job.key in self._jobs

    def rollouts(self, jobs: Sequence[Job] | None = None) -> list[Rollout]:
        """By default, all that were added."""
        rollouts = []
        for job in self._jobs.values() if jobs is None else jobs:
            if rollout := self._run.rollout(job):
                if diagnosis := self._modes.diagnosis(job):
                    feedback = f"{rollout.score.feedback}\n{diagnosis}".strip()
                    rollout = replace(rollout, score=replace(rollout.score, feedback=feedback))
                rollouts.append(rollout)
        return rollouts

    def try_case(self, harness: Harness, case: str) -> Rollout | None:
        job = Job(Subject(harness), self.cases[case])
        self._run.measure([job])
        return self._run.rollout(job)
