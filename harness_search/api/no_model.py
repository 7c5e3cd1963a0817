"""The best method that uses no language model, which a search shows beside its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_search.common.data import Data, digest
from harness_search.common.errors import HarnessSearchError
from harness_search.harness.bank import Bank, Move
from harness_search.harness.fitted_settings import Arguments, Router
from harness_search.harness.schema import Harness
from harness_search.harness.searched_for import SearchedFor
from harness_search.models.embeddings import EmbeddingUnavailable
from harness_search.runs import outputs
from harness_search.runs.entries import Plan
from harness_search.runs.no_model import left_out, measure_no_model, why_unmeasurable
from harness_search.runs.results import Measurement, NoModel
from harness_search.runs.run import Run
from harness_search.search.banks import Banks
from harness_search.task.case import Case
from harness_search.task.session import Ungraded
from harness_search.task.task import Task


@dataclass(frozen=True)
class NoModelMethod:
    run: Run
    banks: Banks
    untested: Sequence[Case]
    """What it is fitted on, beside the train cases."""
    start: Harness
    best: Harness
    searched_for: SearchedFor | None
    seed: int

    def measure(self, cases: Sequence[Case], others: Mapping[str, Measurement]) -> NoModel | None:
        """None unless the cases expect labels or calls."""
        run = self.run
        if not run.journal.entries(Plan)[0].classes:
            return None
        if why := why_unmeasurable(run.task):
            return left_out(run, why)
        run.report(activity="measuring a router with no model")
        try:
            if harness := self._deciding_alone():
                harness, lost = _only_solved(harness, run.task)
                return measure_no_model(run, harness, cases, others, lost, self._save)
        except (HarnessSearchError, EmbeddingUnavailable, Ungraded) as error:
            return left_out(run, str(error))  # the search's own result stands
        return left_out(run, "no solved case shows a call, or a label that is the whole answer")

    def _deciding_alone(self) -> Harness | None:
        """A part that the search has not set is tuned by cross-validation."""
        # The best one's hooks still guard its calls, but no solved step calls a tool that it added.
        base = self.start if self.best.code.tools or self.best.subagents else self.best
        (routed,) = self.banks.refitted([Harness(router=Router())], self.untested)
        if (bank := routed.bank) is None or set(bank.moves) <= {Move()}:
            return None
        from harness_search.search.proposers.miner import cross_validation  # slow to import

        always = {"decide_above": 0.0}
        router = base.router or self._tuned(
            Router, bank, lambda: cross_validation.tune_router(bank, self.seed).settings
        )
        parts = {"bank": bank, "router": router.model_copy(update=always)}
        if any(step.calls for step in bank.steps):
            specs = self.run.task.specs
            arguments = base.arguments or self._tuned(
                Arguments, bank, lambda: cross_validation.best_arguments(bank, specs, self.seed)
            )
            parts["arguments"] = arguments.model_copy(update=always)
        return base.model_copy(update=parts)

    def _tuned[S: Data](self, kind: type[S], bank: Bank, tune: Callable[[], S]) -> S:
        """Stored, so that repeating a search does not tune again."""
        journal, note = self.run.journal, f"tuned/{kind.__name__}/{digest(bank.hash, self.seed)}"
        if (stored := journal.note(note)) is None:
            journal.set_note(note, stored := tune().model_dump(mode="json"))
        return kind.model_validate(stored)

    def _save(self, harness: Harness) -> Path:
        folder, journal = self.run.folder, self.run.journal
        harness = harness.with_train_words(self.best.train_words)
        return outputs.save_best(folder, harness, self.searched_for, journal, outputs.NO_MODEL)


def _only_solved(harness: Harness, task: Task) -> tuple[Harness, list[str]]:
    """A router leaves unsolved moves to the model, so they go. Also gives the writes and labels."""
    bank, decoding = harness.bank, harness.decoding
    assert bank is not None
    called, given = {n for move in bank.moves for n in move.tools}, {m.label for m in bank.moves}
    lost = [name for name, spec in task.specs.items() if spec.side_effects and name not in called]
    parts: dict[str, object] = {}
    offered = task.specs if harness.tools.allow is None else harness.tools.allow
    if not called.issuperset(offered):
        allow = tuple(name for name in offered if name in called)
        parts["tools"] = harness.tools.model_copy(update={"allow": allow})
    if unsolved := [label for label in bank.labels if label not in given]:
        labels = tuple(label for label in bank.labels if label in given)
        parts["bank"] = bank.model_copy(update={"labels": labels})
        parts["decoding"] = decoding.model_copy(update={"answer_choices": ()})
    return harness.model_copy(update=parts), lost + unsolved
