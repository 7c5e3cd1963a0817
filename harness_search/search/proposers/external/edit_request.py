"""The latest request for an edit. It is kept in the run's folder, for `./try` and for a resume."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NoReturn, Self

from harness_search.agents.rollout import Rollout
from harness_search.common.data import Data, Json
from harness_search.common.errors import BadInput
from harness_search.harness.schema import Harness
from harness_search.search.proposers.brief import Brief, PastEdit, Rejection
from harness_search.search.proposers.external.json_files import read_json, write_json
from harness_search.search.proposers.overview import train_results
from harness_search.search.solved_steps import solved_bank
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.labels import labels_of
from harness_search.task.task import Task

FILE = "external.json"


class Invocation(Data):
    """How the search was started, so that another process can load its task or resume it."""

    folder: str
    flags: Json


class EditRequest(Data):
    number: int
    harness: Harness
    start: Harness | None = None
    train: tuple[str, ...]
    shown: tuple[Rollout, ...]
    """The failures of the harness, without their events."""
    attempts: tuple[PastEdit, ...]
    locked: tuple[str, ...]
    max_edit_chars: int
    invocation: Invocation | None
    rejections: tuple[Rejection, ...] = ()
    answered: bool = False
    no_more_edits: bool = False

    @classmethod
    def of(cls, brief: Brief, invocation: Invocation | None) -> Self:
        failed = (one for one in train_results(brief).rollouts.values() if not one.passed)
        graded = (replace(r, trajectory=replace(r.trajectory, events=())) for r in failed)
        return cls(
            number=brief.number,
            harness=brief.harness,
            start=brief.start,
            train=tuple(brief.train),
            shown=tuple(graded),
            attempts=tuple(brief.attempts),
            locked=tuple(brief.task.locked),
            max_edit_chars=brief.max_edit_chars,
            invocation=invocation,
        )

    @classmethod
    def load(cls, run_folder: Path) -> Self | None:
        file = run_folder / FILE
        return cls.model_validate(read_json(file)) if file.exists() else None

    def save(self, run_folder: Path) -> None:
        write_json(run_folder / FILE, self.model_dump())

    def brief(self, task: Task) -> Brief:
        """The brief again, for all that needs no model."""
        every = load_cases(task)
        cases = {case.id: case for case in every if case.split == "train"}
        if not cases.keys() >= set(self.train):
            raise BadInput("the task's cases have changed since the search began; undo the change")
        train = {key: cases[key] for key in self.train}
        labels, teacher = labels_of(every), load_teacher_traces(task, every)
        return Brief(
            task=replace(task, locked=self.locked),
            harness=self.harness,
            start=self.start,
            train=train,
            shown=self.shown,
            target=None,
            attempts=self.attempts,
            number=self.number,
            earlier=list,
            try_case=_no_run,
            max_edit_chars=self.max_edit_chars,
            labels=labels,
            teacher=teacher,
            bank=cache(partial(solved_bank, task, list(train.values()), labels, teacher)),
        )


def _no_run(*_: object) -> NoReturn:
    raise BadInput("a try with the model needs the search to be running")
