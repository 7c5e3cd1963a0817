"""What a command may take over from an earlier one in the same folder."""

import math
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from harness_search.agents.rollout import Rollout
from harness_search.common.data import digest
from harness_search.common.errors import BadInput
from harness_search.harness.schema import Harness
from harness_search.models.client import ModelClient
from harness_search.models.model import Model
from harness_search.runs.journal import Journal, RolloutKey
from harness_search.runs.recheck import Recheck
from harness_search.runs.tool_crashes import ToolCrashes
from harness_search.task.case import Case

SPOT_CHECKS = 32
"""Of a resumed search's train and validation rollouts, how many may run tools to be rechecked."""


def require_same(journal: Journal, folder: Path, settings: Mapping[str, object]) -> None:
    """Refuse to go on with results that were measured on something else."""
    now = {name: digest(value) for name, value in settings.items()}
    before = journal.note("fingerprint") or {}
    if not journal.has_results():
        before = {}  # a run that failed at once may be changed in any way
    if changed := [name for name in now if before.get(name, now[name]) != now[name]]:
        raise BadInput(
            f"{folder} holds a run with other {' and '.join(changed)}; "
            "undo the change, or use a new --run-dir"
        )
    journal.set_note("fingerprint", before | now)


def note_code(journal: Journal, hashes: Mapping[str, str]) -> bool:
    """Store the hashes of the tools and the grader. True if rollouts ran under other ones."""
    before = journal.note("code")  # older runs noted none
    differs = before != hashes and journal.has_results()
    if differs:
        journal.mark_all_stale(is_certain=before is not None)
    journal.set_note("code", hashes)
    shown = {name: digest(value) for name, value in hashes.items()}  # reports pair runs by it
    journal.set_note("fingerprint", journal.note("fingerprint") | shown)
    return differs and before is not None


class StoredRollouts:
    """Decides whether a stored rollout stands, or has to run again."""

    def __init__(self, journal: Journal, recheck: Recheck, *, spot_check: bool) -> None:
        """With `spot_check`, only the first few of the slow rechecks are made."""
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
        staleness = self._journal.staleness(key)
        if staleness == "stale" or ToolCrashes(stored.trajectory).warnings():
            return False
        is_unknown = staleness == "unknown"
        if is_unknown or self._recheck.runs_tools(harness):
            with self._lock:
                self._slow_checks_left -= 1
                if self._slow_checks_left < 0:
                    self._skipped.add(key)
                    return True
        holds = self._recheck.holds(harness, case, model, stored, run_again, check_tools=is_unknown)
        if holds and is_unknown:
            self._journal.mark_fresh(key)
        return holds
