"""Scores against a log or a teacher measure agreement with it. This says how to read them."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from harness_search.common.errors import BadInput
from harness_search.models.model import Model
from harness_search.runs.entries import CaseText
from harness_search.runs.roles import BASELINE, FALLBACK, JUDGE, MODEL, TEACHER
from harness_search.runs.run import Run
from harness_search.task.case import Case
from harness_search.task.inputs.cases import LOGGED_ANSWER
from harness_search.task.logged_step import LoggedStep

STEP_KINDS = ("call", "text")


def is_agreement(run: Run, cases: Sequence[Case]) -> bool:
    return any(case.id in run.taught_cases or _is_logged(case) for case in cases)


def by_kind(scores: Mapping[str, float], cases: Sequence[CaseText]) -> dict[str, float | None]:
    """The mean score of call steps and of text steps. Empty unless the cases are logged steps."""
    if not any(case.step_kind for case in cases):
        return {}
    means: dict[str, float | None] = {}
    for kind in STEP_KINDS:
        own = [scores[case.id] for case in cases if case.step_kind == kind and case.id in scores]
        means[kind] = fmean(own) if own else None
    return means


def unjudged_steps(run: Run, cases: Sequence[Case]) -> int:
    """The text steps that any text passes."""
    if not isinstance(grader := run.task.grade, LoggedStep) or grader.judge:
        return 0
    return sum(case.step_kind != "call" for case in cases)  # on any other case it grades text


def require_other_judge(models: Mapping[str, Model]) -> None:
    """A rollout would refuse it too, but only once its calls were paid for."""
    if JUDGE in models and _short(models[JUDGE].name) == _short(models[MODEL].name):
        raise BadInput(f"{models[JUDGE].name} cannot judge its own answers; name another judge")


def caveats(run: Run, cases: Sequence[Case]) -> Iterator[str]:
    if unjudged := unjudged_steps(run, cases):
        yield (
            f"nobody judged the {unjudged} text steps, which pass whenever the model speaks; "
            "add --judge MODEL to compare what it says"
        )
    names = {role: _short(model.name) for role, model in run.models.items()}
    if taught := sum(case.id in run.taught_cases for case in cases):
        if taught < len(cases):
            yield f"{taught} of these {len(cases)} cases expect the teacher's answer"
        for role in (BASELINE, FALLBACK, MODEL):
            if names.get(role) == names[TEACHER]:
                yield (
                    f"the {role} {names[role]} is also the teacher, which favours the {role}: it "
                    "is compared with its own answers, right or wrong, on the cases that it could "
                    "answer"
                )
    judges = {*map(_short, run.client.judges), names.get(JUDGE)}
    if BASELINE in names and names[BASELINE] in judges:
        yield (
            f"the baseline {names[BASELINE]} is also the judge, which favours the baseline: a "
            "model tends to prefer its own answers"
        )


def _is_logged(case: Case) -> bool:
    if case.step_kind:
        return True
    return LOGGED_ANSWER in case.data and case.data[LOGGED_ANSWER] == case.expected


def _short(name: str) -> str:
    """One model may be reached through several providers."""
    return name.rpartition("/")[2]
