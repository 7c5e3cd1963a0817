"""Gives a search's harnesses their bank. Edits and briefs hold only the fitted parts' settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from harness_search.common.data import as_text, digest
from harness_search.common.errors import BadInput, one_line
from harness_search.harness.bank import MAX_STEPS, Bank, Move, SolvedStep, request_key
from harness_search.harness.schema import Example, Harness
from harness_search.models.model import Model, resolve_model
from harness_search.runs.records import from_json, to_json
from harness_search.runs.run import Run
from harness_search.search.conversations import are_steps
from harness_search.search.solutions import needs_rehearsal
from harness_search.search.solved_steps import bank_of, solved_steps, whole_groups, written_steps
from harness_search.task.case import Case
from harness_search.task.exact import folded
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.labels import CALLED, Label
from harness_search.task.task import Task

NO_EMBEDDINGS = "none"
_EMBEDDING_NOTE = "embedding model"


def named_embedding_model(name: str | None, task: Task) -> Model | None:
    """The user's choice, if that is a model. Raises BadInput for a slip in its name."""
    return resolve_model(name, folder=task.folder) if name and name != NO_EMBEDDINGS else None


class Banks:
    def __init__(
        self,
        run: Run,
        start: Harness,
        train: Sequence[Case],
        held_out: Sequence[Case],
        labels: Sequence[Label],
        teacher: Mapping[str, Example],
        embedding_model: str | None,
    ) -> None:
        """`embedding_model` is the user's choice, if there is one."""
        self.start = start.model_copy(update={"bank": None, "train_words": None})
        self._run, self._own, self._embedding_model = run, start.bank, embedding_model
        self._train, self._held_out, self._labels, self._teacher = train, held_out, labels, teacher
        self._made: Bank | None = None

    def for_search(self) -> Bank:
        """It holds no validation or test case, as proposers read what comes of it."""
        if self._made is None and self._own:
            self._made = without_cases(self._updated(self._own, ()), self._held_out)
        elif self._made is None:
            if self.start.needs_bank and not self._train_steps:
                raise BadInput(
                    "the starting harness has fitted parts, but no train case has a trusted "
                    "solution for them to learn from; remove `router`, `similar` and `arguments`"
                )
            model = self._chosen_embedding_model()
            self._made = bank_of(self._run.task, self._train_steps, self._labels, model)
        return self._made

    def attached(self, harness: Harness) -> Harness:
        return with_bank(harness, self.for_search)

    def refitted(self, harnesses: Sequence[Harness], more: Sequence[Case]) -> list[Harness]:
        """As they are saved and tested: with the user's own bank, or one of `more` cases too."""
        bank = self._own
        if any(harness.needs_bank for harness in harnesses):
            model = self.for_search().embedding_model
            bank = self._updated(bank, more) if bank else self._bank_with(more, model)
        is_unused = bool(self._own) and not self.start.needs_bank  # and stays as the user left it
        fitted = [with_bank(harness, lambda: bank) for harness in harnesses]
        return [
            one.model_copy(update={"bank": bank}) if is_unused and not one.bank else one
            for one in fitted
        ]

    @property
    def warnings(self) -> list[str]:
        problem = (self._run.journal.note(_EMBEDDING_NOTE) or {}).get("problem")
        found = [problem] if problem else []
        if self._own and self._made:
            learnt = _names(self._made.moves) - _names(self._own.moves)
            if names := one_line(", ".join(sorted(learnt)), 200):
                found.append(f"the starting bank has no step of {names}, so their cases are added")
        return found

    def _bank_with(self, more: Sequence[Case], embedding_model: str | None) -> Bank:
        steps = [*self._train_steps, *(self._solved(more, self._own_logs(more)) if more else ())]
        return bank_of(self._run.task, steps, self._labels, embedding_model)

    def _updated(self, own: Bank, more: Sequence[Case]) -> Bank:
        """With the cases of any label or tool that it lacks, which its router would not choose."""
        fields = (CALLED, ()) if own.labels else (CALLED,)
        wanted = {folded(as_text(one.value)) for one in self._labels if one.field in fields}
        if not (lacking := wanted - _names(own.moves)):
            return own
        fresh = self._bank_with(more, own.embedding_model)
        solved = zip(fresh.steps, fresh.moves, strict=True)
        groups = {step.group or step.case for step, move in solved if lacking & _names([move])}
        steps = [step for step in fresh.steps if (step.group or step.case) in groups]
        if steps:  # it may hold the same cases with their former labels
            added = {step.case for step in steps}
            rest = without_cases(own, [case for case in (*self._train, *more) if case.id in added])
            own = own.model_copy(update={"steps": whole_groups([*steps, *rest.steps], MAX_STEPS)})
        known = set(map(folded, own.labels))
        new = [label for label in fresh.labels if own.labels and folded(label) not in known]
        return own.model_copy(update={"labels": (*own.labels, *new)}) if new else own

    @cached_property
    def _train_steps(self) -> list[SolvedStep]:
        return self._solved(self._train, self._teacher)

    def _own_logs(self, cases: Sequence[Case]) -> dict[str, Example]:
        """A teacher's file is read for train cases only, but any case may be a log itself."""
        if self._run.task.teacher is not None or are_steps(cases):
            return {}
        return load_teacher_traces(self._run.task, [replace(c, split="train") for c in cases])

    def _solved(self, cases: Sequence[Case], teacher: Mapping[str, Example]) -> list[SolvedStep]:
        """A rehearsal has a time limit, so its outcome is stored for a resume."""
        task, journal = self._run.task, self._run.journal
        if are_steps(cases) or not needs_rehearsal(task):
            return solved_steps(task, cases, self._labels, teacher)
        note = f"solved steps/{digest(journal.note('code'), [case.id for case in cases])}"
        if (stored := journal.note(note)) is None:
            with self._run.doing("rehearsing solutions"):
                stored = to_json(solved_steps(task, cases, self._labels, teacher))
            journal.set_note(note, stored)
        return from_json(list[SolvedStep], stored)

    def _chosen_embedding_model(self) -> str | None:
        """A resume keeps the choice, as another would make other harnesses of the same edits."""
        if self._embedding_model == NO_EMBEDDINGS or not self._train_steps:
            return None
        from harness_search.models.embeddings import (  # numpy is slow to import
            EmbeddingUnavailable,
            default_embedding_model,
            embed,
        )

        run, asked = self._run, self._embedding_model
        choice = run.journal.note(_EMBEDDING_NOTE)
        if not choice or choice["asked"] != asked:
            requests = [step.request for step in self._train_steps]
            name = asked or default_embedding_model(requests)
            choice = {"asked": asked, "used": name}
            try:
                with run.doing(f"loading {name}"):
                    embed(name, ["text"])
            except EmbeddingUnavailable as error:
                problem = f"the search has no embedding model, and goes by spelling alone ({error})"
                choice |= {"used": None, "problem": problem}
                run.report(f"warning: {problem}")
            run.journal.set_note(_EMBEDDING_NOTE, choice)
        used: str | None = choice["used"]
        return used


def with_bank(harness: Harness, make: Callable[[], Bank | None]) -> Harness:
    """As it runs: with the bank if it needs one, and its own `bank_examples` moved into that."""
    bank = make() if harness.needs_bank else None
    if bank and harness.bank_examples:
        written = (step for one in harness.bank_examples for step in written_steps(one))
        bank = bank.model_copy(update={"steps": (*bank.steps, *written)[:MAX_STEPS]})
    return harness.model_copy(update={"bank": bank, "bank_examples": ()})


def _names(moves: Iterable[Move]) -> set[str]:
    return {folded(name) for move in moves for name in (*move.tools, move.label) if name}


def without_cases(bank: Bank, cases: Sequence[Case]) -> Bank:
    """Ids may have changed, so the request counts. A "Yes" in a conversation needs its id too."""
    keys = {(c.id if c.messages else None, request_key(c.input)) for c in cases}
    groups = [step.group or step.case or at for at, step in enumerate(bank.steps)]
    held = {
        group
        for step, group in zip(bank.steps, groups, strict=True)
        if any((key, request_key(step.request)) in keys for key in (step.case, None))
    }
    if not held:
        return bank
    steps = tuple(step for step, group in zip(bank.steps, groups, strict=True) if group not in held)
    return bank.model_copy(update={"steps": steps})
