"""Gives each failure the label that a strategy reads, and decides which ones to diagnose."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING

from harness_search.agents.rollout import WRONG_ANSWER
from harness_search.models.usage import Usage
from harness_search.runs.journal import RolloutKey
from harness_search.runs.roles import DIAGNOSIS, META
from harness_search.runs.run import Job, Run
from harness_search.runs.workers import run_all
from harness_search.search.free_labels import FreeLabels
from harness_search.search.spending import Spending, comparable_cost

if TYPE_CHECKING:
    from harness_search.search.diagnosis import Diagnosis, Diagnostician

UNREADABLE = 3
UNTOLD = (WRONG_ANSWER, "check: judge")
"""The free labels that say nothing of the cause."""
FIRST_ROUNDS, LEAST_CASES = 4, 6
"""With fewer rounds of proposals, or fewer cases that fail alike, diagnoses gain little."""
MOST_KEPT = 1 / 3
"""A search that keeps more of its proposals does well enough without them."""
COST_SHARE = 0.2
"""What diagnoses that nobody asked for may add to the cost of the rollouts and proposals."""
_REFUSED_NOTE = "round in which a diagnosis was refused"


class FailureModes:
    """A `--diagnosis-model` reads every failure before the strategy hears of it.

    With `by_meta_model`, the meta-model reads those that free labels do not tell apart, while
    the search waits for a proposal anyway. Later failures of the same case get the mode. Nobody
    asked for these diagnoses, so if the server refuses one, they end and the search goes on.

    A resume must replay the same labels, so none depends on the limits, which it may raise, and
    a search that version 0.1.0 began keeps the labels of that version.
    """

    def __init__(
        self,
        run: Run,
        free: FreeLabels,
        spending: Spending,
        *,
        by_meta_model: bool,
        strategy_reads_labels: bool,
    ) -> None:
        self._run, self._free, self._spending = run, free, spending
        self._is_named, self._is_old = DIAGNOSIS in run.models, run.is_old_search
        self._by_meta_model = by_meta_model and not self._is_old
        self._diagnoses_val = strategy_reads_labels and not self._is_old
        self._diagnostician: Diagnostician | None = None
        self._diagnoses: dict[RolloutKey, Diagnosis | None] = {}
        self._modes: dict[RolloutKey, str | None] = {}
        self._seen_in_train: set[str | None] = set()
        self._untold: dict[str, Job] = {}
        """By case, its latest failure with a label in `UNTOLD`, until it is read or passes."""
        self._case_modes: dict[str, str] = {}
        self._rounds = 0
        self._refused_in: int | None = run.journal.note(_REFUSED_NOTE)

    def add(self, failed: Sequence[Job], passed: Sequence[Job]) -> None:
        new = list({job.key: job for job in failed if job.key not in self._modes}.values())
        unread = [job for job in new if self._diagnoses_val or job.case.split == "train"]
        if self._is_named and unread:
            for jobs in batched(unread, 1 if self._is_old else len(unread)):
                self._diagnose(self._loaded(), jobs)
        for job in passed:
            self._untold.pop(job.case.id, None)
        for job in new:
            mode: str | None = None
            if rollout := self._run.rollout(job):
                mode = rollout.mode if self._is_old else self._free.of(rollout, job.case)
            if diagnosis := self._diagnoses.get(job.key):
                mode = diagnosis.mode
            elif mode in UNTOLD:
                self._untold[job.case.id] = job
                mode = self._case_modes.get(job.case.id, mode)
            self._modes[job.key] = mode
            if job.case.split == "train":
                self._seen_in_train.add(mode)

    def mode(self, job: Job) -> str | None:
        return self._modes.get(job.key)

    def diagnosis(self, job: Job) -> "Diagnosis | None":
        return self._diagnoses.get(job.key)

    def for_proposer(self, target: str | None) -> str | None:
        """None for a label that only validation cases have, as it may name their answers."""
        is_held_out = target not in self._seen_in_train and target in self._modes.values()
        return None if is_held_out else target

    def due(self, kept_edits: int) -> list[Callable[[], None]]:
        """The diagnoses that are worth their price now, to do beside a round of proposals."""
        self._rounds += 1
        spending, read = self._spending, self._diagnoses
        if (
            not self._by_meta_model
            or self._rounds <= FIRST_ROUNDS
            or self._is_refused
            or (not read and kept_edits > MOST_KEPT * spending.proposals)
            or len(self._untold) < LEAST_CASES
            or (len(read) >= UNREADABLE and not any(read.values()))
        ):
            return []
        diagnostician = self._loaded()
        count = self._affordable(diagnostician.usage)
        jobs = sorted(self._untold.values(), key=lambda job: job.case.id in self._case_modes)
        for job in (jobs := jobs[: max(count, 0)]):
            del self._untold[job.case.id]
        return [partial(self._diagnose, diagnostician, jobs)] if jobs else []

    @property
    def _is_refused(self) -> bool:
        return self._refused_in is not None and self._rounds >= self._refused_in

    def _note_refusal(self) -> None:
        self._refused_in = self._rounds
        self._run.journal.set_note(_REFUSED_NOTE, self._rounds)

    def _affordable(self, so_far: Usage) -> int:
        """How many more diagnoses fit in their share: of the dollars, if they cost any."""
        if so_far.cost_usd:
            own, others = so_far.cost_usd, self._spending.usd
        else:
            own, others = comparable_cost(self._run, so_far, META), self._spending.cost
        if not own:
            return UNREADABLE  # the first few show the price
        # Rounded, as the order in which the calls ended changes the last bits of their sum.
        return int(round((COST_SHARE * others / own - 1) * len(self._diagnoses), 6))

    def _diagnose(self, diagnostician: "Diagnostician", jobs: Sequence[Job]) -> None:
        run, before = self._run, len(self._diagnoses)
        failures = [(rollout, job.case) for job in jobs if (rollout := run.rollout(job))]
        diagnoses = diagnostician.diagnose(failures)
        if self._is_refused:  # a resume skips this round, so none of it may count
            run.report("The meta-model's server refused a diagnosis; the search goes on without.")
            return
        for job, found in zip(jobs, diagnoses, strict=True):
            self._diagnoses[job.key] = found
            if found and self._by_meta_model:
                self._case_modes[job.case.id] = found.mode
        is_unread = before < UNREADABLE <= len(self._diagnoses)
        if self._is_named and is_unread and not any(self._diagnoses.values()):
            run.report(
                f"warning: the first {len(self._diagnoses)} replies of --diagnosis-model could "
                "not be read, though they are paid for; name a stronger model in a new run"
            )

    def _loaded(self) -> "Diagnostician":
        if self._diagnostician is None:
            from harness_search.search.diagnosis import Diagnostician  # dspy is slow to import

            run = self._run
            model = run.models[DIAGNOSIS if self._is_named else META]
            client = (
                run.client if self._is_named else run.client.bearing_refusals(self._note_refusal)
            )
            self._diagnostician = Diagnostician(
                partial(client.ask, model, role=DIAGNOSIS, scope=None),
                run.task.instructions,
                partial(run_all, workers=run.workers, halt=run.client.halt),
            )
            if self._by_meta_model:
                run.report(
                    "The failures look alike, so the meta-model will name their causes. "
                    "A run begun with --diagnosis-model none does without."
                )
        return self._diagnostician
