"""Several graders as one."""

import inspect
import math
import re
from collections.abc import Awaitable, Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field

from harness_search.common.data import digest
from harness_search.common.errors import BadInput
from harness_search.graders.values import expected_of
from harness_search.task.case import Case
from harness_search.task.exact import exact
from harness_search.task.score import Grader, Outcome, Score, as_score


@dataclass(frozen=True, repr=False)
class Combined:
    """The weighted mean of named graders, whose checks keep their names as a prefix."""

    graders: Mapping[str, Grader]
    _: KW_ONLY
    weights: Mapping[str, float] = field(default_factory=dict)
    """A grader's weight is 1 unless given."""
    require_all: bool = False
    """Score the lowest grade, and not the mean."""

    def __post_init__(self) -> None:
        graders = self.graders
        if (
            not isinstance(graders, Mapping)
            or not graders
            or not all(map(callable, graders.values()))
        ):
            raise BadInput('name each grader, as in combine({"answer": exact, "calls": ...})')
        for name, weight in self.weights.items():
            if name not in graders or not 0 < weight < math.inf:
                raise BadInput(f"the weight of {name!r} must be positive and belong to a grader")

    def __call__(self, case: Case, outcome: Outcome) -> Score | Awaitable[Score]:
        """Awaitable if any grade is, so that the caller picks the loop, as for any async grader.

        The other graders run here and now, as they may block or be bound to this thread.
        """
        if exact in self.graders.values():
            expected_of(case)
        grades: dict[str, object] = {}
        with ExitStack() as unawaited:
            for name, grader in self.graders.items():
                grades[name] = grade = grader(case, outcome)
                if inspect.iscoroutine(grade):
                    unawaited.callback(grade.close)
            if any(map(inspect.isawaitable, grades.values())):
                return self._awaited(grades, unawaited.pop_all())
        return self._total(grades)

    async def _awaited(self, grades: Mapping[str, object], unawaited: ExitStack) -> Score:
        with unawaited:
            return self._total(
                {name: await g if inspect.isawaitable(g) else g for name, g in grades.items()}
            )

    def _total(self, grades: Mapping[str, object]) -> Score:
        scores = {name: as_score(grade) for name, grade in grades.items()}
        values = {name: score.value for name, score in scores.items()}
        checks: dict[str, float] = {}
        for name, score in scores.items():
            named = {f"{name}: {check}": value for check, value in score.checks.items()}
            checks |= named or {name: score.value}
        return Score(
            min(values.values()) if self.require_all else Score.of(values, self.weights).value,
            checks,
            "\n".join(f"{name}: {s.feedback}" for name, s in scores.items() if s.feedback),
        )

    def __repr__(self) -> str:
        graders = {name: _fingerprint(grader) for name, grader in self.graders.items()}
        return f"Combined({graders}, weights={dict(self.weights)}, require_all={self.require_all})"


def _fingerprint(grader: object) -> str:
    """A function's own repr has its address, and misses a change to its body."""
    if not inspect.isroutine(grader):
        return re.sub(r" at 0x\w+", "", repr(grader))
    try:
        return f"{grader.__qualname__}#{digest(inspect.getsource(grader))[:16]}"
    except (OSError, TypeError):
        return grader.__qualname__
