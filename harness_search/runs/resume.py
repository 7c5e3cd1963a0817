"""What a command may take over from an earlier one in the same folder."""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness_search.agents.rollout import Rollout
from harness_search.common.data import digest
from harness_search.common.errors import BadInput
from harness_search.harness.schema import Harness
from harness_search.models.client import ModelClient
from harness_search.models.model import Model
from harness_search.runs.journal import Journal, RolloutKey
from harness_search.runs.recheck import Recheck
from harness_search.task.case import Case
from harness_search.task.inputs.tasks import DEFAULT_INSTRUCTIONS

SPOT_CHECKS = 32
"""Of a resumed search's train and validation rollouts, how many may run tools to be rechecked."""


def refuse_steps_after_first_turns(journal: Journal, folder: Path, cases: Sequence[Case]) -> None:
    """Runs of 0.1.0 noted no code, and graded only the first turn of a log."""
    if journal.note("code") is None and journal.has_results() and any(c.step_kind for c in cases):
        raise BadInput(
            f"{folder} holds a run of 0.1.0, which did not grade logs step by step; use a new "
            "--run-dir or, to go on with first turns, give the task `grade=hs.graders.exact`. For "
            "a log file, run a task.py with "
            f'`task = hs.Task("{DEFAULT_INSTRUCTIONS}", "FILE", grade=hs.graders.exact)`'
        )


def require_same(journal: Journal, folder: Path, settings: Mapping[str, object]) -> None:
    """Refuse to go on with results that were measured on something else."""
    now = {name: digest(value) for name, value in settings.items()}
    # Runs that noted no agent ran on the built-in one.
    before = {"agent": digest("built-in")} | (journal.note("fingerprint") or {})
    changed = [name for name in now if before.get(name, now[name]) != now[name]]
    if not journal.has_results():  # a run that has measured nothing may be changed in any way
        before = {}
        if changed:
            journal.mark_all_stale()  # a teacher's rollouts
    elif changed:
        raise BadInput(
            f"{folder} holds a run with other {' and '.join(changed)}; "
            "undo the change, or use a new --run-dir"
        )
    journal.set_note("fingerprint", before | now)


def note_code(journal: Journal, hashes: Mapping[str, str]) -> bool:
    """Store the hashes of the tools and the grader. True if rollouts ran under other ones."""
    before = journal.note("code")  # older runs noted none
    differs = before not in (None, hashes) and journal.count_rollouts() > 0
    if differs:
        journal.mark_all_stale()
    journal.set_note("code", hashes)
    shown = {name: digest(value) for name, value in hashes.items()}  # reports pair runs by it
    journal.set_note("fingerprint", journal.note("fingerprint") | shown)
    return differs


class StoredRollouts:
    """Decides whether a stored rollout stands, or has to run again."""

    def __init__(self, journal: Journal, recheck: Recheck, *, spot_check: bool) -> None:
        """With `spot_check`, tools run for the first few rechecks only, unless one fails."""
        self._journal, self._recheck = journal, recheck
        self._slow_checks_left = SPOT_CHECKS if spot_check else math.inf
        self._skipped: set[RolloutKey] = set()
        self._lock = threading.Lock()

    def check_all(self) -> None:
        """End the spot check. What it skipped is then due."""
        with self._lock:
            self._slow_checks_left = math.inf

    def is_due(self, key: RolloutKey) -> bool:
        return key in self._skipped and self._slow_checks_left == math.inf

    def note_regrading(
        self, key: RolloutKey, harness: Harness, case: Case, model: Model, new: Rollout
    ) -> None:
        """Note whether a program's new rollout can be graded from its record. Where the grader
        reads what the program left behind, a resume could only check it by starting the program."""
        needs_program = not self._recheck.grader_agrees(harness, case, model, new)
        self._journal.set_note(f"needs its program/{digest(key)}", needs_program)

    def holds(
        self,
        key: RolloutKey,
        harness: Harness,
        case: Case,
        model: Model,
        stored: Rollout,
        run_again: Callable[[ModelClient], Rollout],
    ) -> bool:
        self._skipped.discard(key)
        if self._journal.is_stale(key):
            return False
        if self._journal.note(f"needs its program/{digest(key)}"):
            return True
        with self._lock:
            self._slow_checks_left -= self._recheck.needs_tools(harness, stored)
            run_tools = self._slow_checks_left >= 0
            if not run_tools and self._recheck.needs_tools(harness, stored):
                self._skipped.add(key)
        if run_tools or case.step_kind:
            replies = partial(self._journal.replies, key)
            holds = self._recheck.holds(harness, case, model, stored, replies, run_again)
        else:
            holds = self._recheck.grader_agrees(harness, case, model, stored)
        if not holds:
            self.check_all()
        return holds
