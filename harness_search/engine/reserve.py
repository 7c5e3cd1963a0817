"""What a search keeps back, so that its final test fits within the limits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from harness_search.core.case import Case
from harness_search.core.errors import OutOfRollouts
from harness_search.core.harness import Harness
from harness_search.core.search import Candidate
from harness_search.engine.roles import BASELINE, DIAGNOSIS, META
from harness_search.engine.run import Job, Run, Subject

BASELINE_PROBES = 2
SAFETY = 1.25
"""The final test may cost this much more than the rollouts so far suggest."""


class Reserve:
    def __init__(self, run: Run, test_rollouts: int) -> None:
        """`test_rollouts` is for one harness, and 0 if the test is run elsewhere."""
        self._run, self._test_rollouts = run, test_rollouts
        self._costs: defaultdict[Candidate, list[float]] = defaultdict(list)
        self._baseline_usd = 0.0

    def hold_rollouts(self) -> None:
        run = self._run
        run.held_back_rollouts = self._test_rollouts * (2 + (BASELINE in run.models))
        if run.held_back_rollouts > (run.limits.max_rollouts or math.inf):
            raise OutOfRollouts(
                f"the final test alone takes {run.held_back_rollouts} rollouts; raise "
                "--max-rollouts, or take fewer cases with --limit"
            )

    def hold_usd(self, in_play: Iterable[Candidate]) -> None:
        self._run.ledger.held_back_usd = max(map(self._test_usd, set(in_play)))

    def release(self) -> None:
        self._run.held_back_rollouts, self._run.ledger.held_back_usd = 0, 0.0

    def probe_baseline(self, start: Harness, train: Sequence[Case]) -> None:
        """Learn what its test will cost, and that its key works, before the search is paid for."""
        if self._test_rollouts and BASELINE in self._run.models:
            self._run.report(activity="probing the baseline")
            subject = Subject(start, BASELINE)
            probes = self._run.measure([Job(subject, case) for case in train[:BASELINE_PROBES]])
            self._baseline_usd = max((one.usage.cost_usd or 0.0) + one.judge_usd for one in probes)

    def note_rollout(self, candidate: Candidate, usd: float) -> None:
        self._costs[candidate].append(usd)

    def can_test(self, candidate: Candidate) -> bool:
        """A harness that has never run could cost anything, so it is not chosen."""
        ledger = self._run.ledger
        left = ledger.budget_usd - (ledger.spent_usd or 0.0)
        return candidate in self._costs and self._test_usd(candidate) / SAFETY <= left

    def _test_usd(self, best: Candidate) -> float:
        """What to keep for the final test, if this were the best harness."""
        start = fmean(self._costs.get((), [0.0]))
        each = start + fmean(self._costs.get(best, [start])) + self._baseline_usd
        reservations = self._run.ledger.largest_reservation_usd
        last_call = max(
            (usd for role, usd in reservations.items() if role not in (META, DIAGNOSIS)),
            default=0.0,
        )
        return (self._test_rollouts * each + last_call) * SAFETY
