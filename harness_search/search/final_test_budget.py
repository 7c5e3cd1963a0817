"""What a search keeps back for its final test, and how many test cases the budget covers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from harness_search.common.errors import OutOfRollouts
from harness_search.harness.edit import Candidate
from harness_search.models.client import TEMPLATE_TOKENS
from harness_search.models.wire.completion import CHARS_PER_TOKEN
from harness_search.models.wire.server_hints import Repair
from harness_search.runs.records import Graded
from harness_search.runs.roles import BASELINE, DIAGNOSIS, META, MODEL
from harness_search.runs.run import Job, Run, Subject
from harness_search.task.case import Case

BASELINE_PROBES = 2
SAFETY = 1.25
"""The final test may cost this much more than the rollouts so far suggest."""
MOST_FOR_TEST, CUT_TEST = 0.9, 0.5
"""A test that would take more than the first share of the budget is cut to the second."""


def cut_test_warning(run: Run, count: int, of: int) -> str:
    return (
        f"the budget of ${run.ledger.budget_usd:g} covers a final test of only {count:,} of the "
        f"{of:,} test cases; raise --budget-usd to test on more"
    )


class FinalTestBudget:
    def __init__(
        self,
        run: Run,
        test: Sequence[Case],
        trials: int,
        subject_of: Callable[[Candidate], Subject],
    ) -> None:
        """`test` is empty if the test is run elsewhere."""
        self.test = test
        self._run, self._trials, self._subject_of = run, trials, subject_of
        self._costs: defaultdict[Candidate, list[float]] = defaultdict(list)
        self._baseline_usd = 0.0

    @property
    def _test_rollouts(self) -> int:
        return len(self.test) * self._trials

    def hold_rollouts(self) -> None:
        run = self._run
        run.held_back_rollouts = self._test_rollouts * (2 + (BASELINE in run.models))
        if run.held_back_rollouts > (run.limits.max_rollouts or math.inf):
            raise OutOfRollouts(
                f"the final test alone takes {run.held_back_rollouts} rollouts; raise "
                "--max-rollouts, or take fewer cases with --limit"
            )

    def hold_usd(self, in_play: Iterable[Candidate]) -> None:
        run = self._run
        run.test_usd = len(self.test) * max(map(self._case_usd, set(in_play))) * SAFETY
        run.ledger.held_back_usd = run.test_usd + self._last_call_usd() * SAFETY

    def release(self) -> None:
        self._run.held_back_rollouts, self._run.ledger.held_back_usd = 0, 0.0

    def probe_baseline(self, train: Sequence[Case]) -> None:
        """Learn what its test will cost, and that its key works, before the search is paid for."""
        if self._test_rollouts and BASELINE in self._run.models:
            self._run.report(activity="probing the baseline")
            subject = self._baseline()
            probes = self._run.measure([Job(subject, case) for case in train[:BASELINE_PROBES]])
            self._baseline_usd = max(self._charged_usd(one, subject) for one in probes)

    def note_rollout(self, candidate: Candidate, graded: Graded) -> None:
        self._costs[candidate].append(self._charged_usd(graded, self._subject_of(candidate)))

    def size_test(self, probes: Sequence[Graded]) -> None:
        """It goes by the whole budget, and not by what is left, so that a resumed search agrees."""
        budget_usd = self._run.ledger.budget_usd
        rollout_usd = fmean(self._charged_usd(one, self._subject_of(())) for one in probes)
        case_usd = self._trials * (2 * rollout_usd + self._baseline_usd) * SAFETY
        if case_usd * len(self.test) > MOST_FOR_TEST * budget_usd:
            self.test = self.test[: max(1, int(CUT_TEST * budget_usd / case_usd))]
            self.hold_rollouts()

    def can_test(self, candidate: Candidate) -> bool:
        """A harness that has never run could cost anything, so it is not chosen."""
        return candidate in self._costs and self.affordable(candidate) == len(self.test)

    def affordable(self, best: Candidate) -> int:
        """How many of the test cases the rest of the budget covers, if this were the best."""
        ledger = self._run.ledger
        left_usd = ledger.budget_usd - ledger.priced_usd - self._last_call_usd()
        if self._case_usd(best) * len(self.test) <= left_usd:
            return len(self.test)
        subjects = [(self._subject_of(one), self._mean_usd(one)) for one in {(), best}]
        subjects.append((self._baseline(), self._baseline_usd))
        for count, case in enumerate(self.test):
            usd = sum(
                usd
                for subject, usd in subjects
                for trial in range(self._trials)
                if not self._run.journal.graded(Job(subject, case, trial).key)
            )
            left_usd -= usd
            if usd and left_usd < 0:
                return count
        return len(self.test)

    def _charged_usd(self, graded: Graded, subject: Subject) -> float:
        """A call that reports no usage takes its greatest possible cost out of the budget."""
        endpoint = self._run.client.admit(self._run.models[subject.role])
        if not (calls := graded.repairs.get(Repair.MISSING_USAGE)) or not endpoint.price:
            return graded.total_usd
        own_limit = subject.role == MODEL and subject.harness.decoding.max_tokens
        output_tokens = own_limit or endpoint.defaults["max_tokens"]
        request_bytes = CHARS_PER_TOKEN * graded.usage.input_tokens // graded.usage.calls
        each_usd = endpoint.price.at_most(request_bytes + TEMPLATE_TOKENS, output_tokens)
        return graded.total_usd + calls * each_usd

    def _baseline(self) -> Subject:
        return Subject(self._subject_of(()).harness, BASELINE)

    def _mean_usd(self, candidate: Candidate) -> float:
        return fmean(self._costs.get(candidate) or self._costs.get(()) or [0.0])

    def _case_usd(self, best: Candidate) -> float:
        return self._trials * (self._mean_usd(()) + self._mean_usd(best) + self._baseline_usd)

    def _last_call_usd(self) -> float:
        reservations = self._run.ledger.largest_reservation_usd.items()
        return max((usd for role, usd in reservations if role not in (META, DIAGNOSIS)), default=0)
