"""Which requests a harness is made for, where it is measured on a task's cases."""

from collections.abc import Sequence
from itertools import takewhile

from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.messages import SYSTEM_ROLES, text_of
from harness_search.harness.train_words import TrainWords, opening_request
from harness_search.task.case import Case
from harness_search.task.inputs.logged_tools import logged_tools
from harness_search.task.splits import tied_cases
from harness_search.task.task import Task


def searched_for(task: Task, cases: Sequence[Case]) -> SearchedFor:
    if task.has_program:
        from harness_search.agents.program.own_tools import declares_tools

        if not declares_tools(task):
            return SearchedFor(system_prompts=(), tools=None, max_steps=task.max_steps)
    replaced = logged.system_prompt if (logged := logged_tools(task.tools)) else task.instructions
    others = {_system_prompt(case) for case in cases} - {replaced, ""}
    prompts = (replaced, *sorted(others))
    return SearchedFor(system_prompts=prompts, tools=tuple(task.specs), max_steps=task.max_steps)


def train_words(task: Task, cases: Sequence[Case]) -> TrainWords | None:
    """None for a program, which may send the model anything in place of a case's input."""
    if task.has_program:
        return None
    openings = {case.id: _opening_request(case) for case in cases}
    # Duplicates, and the steps of one conversation, count once.
    units = tied_cases(cases, stateful=task.uses_case_data)
    return TrainWords.fit(text for unit in units for text in {openings[case] for case in unit})


def _opening_request(case: Case) -> str:
    said = [text_of(one) for one in case.messages if one["role"] == "user"]
    return opening_request(said or [case.input])


def _system_prompt(case: Case) -> str:
    first = takewhile(lambda message: message["role"] in SYSTEM_ROLES, case.messages)
    return "\n\n".join(map(text_of, first))
