"""The keywords of `optimize` and `evaluate`, each written once."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial, wraps
from typing import Any

from harness_search.api.measurement import Location
from harness_search.common.errors import BadInput
from harness_search.graders.same_answer import SameAnswer
from harness_search.models.model import Model, resolve_model
from harness_search.runs.agreement import require_other_judge
from harness_search.runs.progress import Progress, Watcher
from harness_search.runs.roles import JUDGE, MODEL, TEACHER
from harness_search.runs.run import Limits, Run, open_run
from harness_search.runs.teacher import teachers_task, with_teachers_calls
from harness_search.task.case import SPLITS, Case
from harness_search.task.exact import exact
from harness_search.task.inputs.cases import load_cases
from harness_search.task.inputs.tasks import load_task
from harness_search.task.logged_step import LoggedStep
from harness_search.task.task import Task

OWN_TOOLS = (
    "The agent is your own program, and runs its own tools: they really run, writes included, in "
    "every rollout. Point them at test data."
)


@dataclass(frozen=True)
class RunOptions:
    """Keywords of every run:

    model: the small model. `base_url` is its server, `price` its dollars per million tokens.
    baseline: a frontier model to compare with.
    judge: a model that judges whether a text says the same as the logged or expected one.
    teacher: a model that answers the cases that have no `expected`.
    agent: who runs the loop, in place of the task's own `agent`.
    limit: use at most this many cases of each split.
    trials: rollouts of each measured case.
    budget_usd, max_rollouts: hard limits. The budget is $20 by default.
    workers, executor: rollouts at once, and where they run ("local" or "ray").
    run_dir: the same folder resumes a run. By default, a new one in runs/.
    on_progress: is called with the run's progress; try `print`.
    """

    task: Task | Location
    _: KW_ONLY
    model: str | Model
    baseline: str | Model | None = None
    judge: str | Model | None = None
    teacher: str | Model | None = None
    agent: Any = None
    limit: int | None = None
    trials: int = 1
    budget_usd: float | None = None
    max_rollouts: int | None = None
    workers: int | None = None
    executor: str = "local"
    base_url: str | None = None
    price: Sequence[float] | None = None
    run_dir: Location | None = None
    on_progress: Watcher | None = None

    def __post_init__(self) -> None:
        self._limits()  # refuses a bad limit before anything is loaded

    @cached_property
    def loaded_task(self) -> Task:
        task = load_task(self.task, agent=self.agent)
        if task.has_program and self.on_progress:
            self.on_progress(Progress(news=OWN_TOOLS))
        elif task.has_program:
            logging.getLogger(__name__).warning(OWN_TOOLS)
        task = _with_judge(task, self.judge) if self.judge else task
        return with_teachers_calls(task) if self.teacher else task

    def to_read(self, task: Task) -> Task:
        """The loader asks for `expected` where the grader is the default one."""
        if self.teacher:
            return teachers_task(task)
        return replace(task, grade=None) if isinstance(task.grade, SameAnswer) else task

    @cached_property
    def cases(self) -> Sequence[Case]:
        return load_cases(self.to_read(self.loaded_task))

    def select(self, split: str) -> list[Case]:
        if split not in (*SPLITS, "all"):
            raise BadInput(f"there is no split {split!r}: choose from {', '.join(SPLITS)}, all")
        if self.trials < 1 or (self.limit is not None and self.limit < 1):
            raise BadInput("--limit and --trials must be 1 or more")
        chosen = [case for case in self.cases if split in (case.split, "all")][: self.limit]
        if not chosen:
            total = len(self.cases)
            raise BadInput(f"none of the {total} cases is in the {split} split; add cases")
        return chosen

    def models(self, others: Mapping[str, str | Model | None]) -> dict[str, Model]:
        """By role: the small model, and those of `others` that were given."""
        resolve = partial(resolve_model, folder=self.loaded_task.folder)
        small = resolve(self.model, base_url=self.base_url, price=self.price)
        others = {**others, JUDGE: self.judge, TEACHER: self.teacher}
        models = {MODEL: small} | {role: resolve(other) for role, other in others.items() if other}
        require_other_judge(models)
        return models

    @contextmanager
    def open(
        self,
        models: Mapping[str, Model],
        settings: Mapping[str, object],
        run_dir: Location | None,
    ) -> Iterator[Run]:
        """A resumed run must have the same `settings`."""
        task, limits, watcher = self.loaded_task, self._limits(), self.on_progress
        with open_run(
            task, self.cases, models, settings, run_dir, limits, watcher, self.executor
        ) as run:
            yield run

    def _limits(self) -> Limits:
        return Limits(self.budget_usd, self.max_rollouts, self.workers)


def _with_judge(task: Task, judge: str | Model) -> Task:
    if task.grade in (None, exact):
        return replace(task, grade=SameAnswer(judge))
    if not isinstance(task.grade, LoggedStep):
        raise BadInput(
            f"{task.name} has a grader of its own, so --judge would go unused; leave it out, or "
            "use hs.graders.judge in the task"
        )
    return replace(task, grade=replace(task.grade, judge=judge))


def takes[**P, O, R](options: Callable[P, O]) -> Callable[[Callable[[O], R]], Callable[P, R]]:
    """Give a function of one options object the parameters of that class, also in `help()`."""

    def decorate(function: Callable[[O], R]) -> Callable[P, R]:
        returns = inspect.signature(function).return_annotation
        signature = inspect.signature(options).replace(return_annotation=returns)

        @wraps(function)
        def call(*args: P.args, **keywords: P.kwargs) -> R:
            try:
                signature.bind(*args, **keywords)
            except TypeError as error:  # the class's own message would name the class
                raise TypeError(f"{function.__name__}() {error}") from None
            return function(options(*args, **keywords))

        texts = (function.__doc__, options.__doc__, RunOptions.__doc__)
        call.__doc__ = "\n\n".join(inspect.cleandoc(text or "") for text in texts)
        vars(call)["__signature__"] = signature
        return call

    return decorate
