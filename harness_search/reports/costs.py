"""What a case costs in deployment, what a search cost, and when the one repays the other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from harness_search.common.money import total
from harness_search.models.usage import Usage
from harness_search.reports.runs import RunRecord, Sample
from harness_search.runs.roles import FALLBACK, MODEL, WITH_FALLBACK

HOUR_S = 3600


@dataclass(frozen=True)
class Cost:
    """Dollars, or None where a price is unknown."""

    list_per_case: float | None
    """With every input token at the full price."""
    billed_per_case: float | None
    """With cached input priced as the server billed it."""
    hosted_per_case: float | None
    """By the hour, for a server as busy as the run kept it."""
    per_case: float | None
    """What verdicts go by: hosted if there is a price by the hour, else as billed.
    With a fallback, the two together."""
    per_success: float | None
    """For each rollout with full marks; None if there was none."""
    tokens_per_case: float
    seconds_per_case: float

    @property
    def is_priced(self) -> bool:
        """Tokens that cost nothing have no price to compare. Using no token is really free."""
        return bool(self.per_case) or (self.per_case == 0 and not self.tokens_per_case)


def cost_of(sample: Sample) -> Cost:
    count, rates = len(sample.graded), sample.rates
    usage = sum((one.usage for one in sample.graded), Usage())
    hosted = _hosted_usd(sample.run, sample.role, usage.seconds, count)
    paid = usage.cost_usd if hosted is None else hosted
    if sample.name == WITH_FALLBACK:
        # A rollout's seconds are not kept by model. The small one's server is charged them all;
        # a fallback's, which most cases never reach, cannot be.
        hosted = _hosted_usd(sample.run, MODEL, usage.seconds, count)
        is_known = sample.run.about.models[FALLBACK].usd_per_hour is None
        paid = total([usage.cost_usd, hosted or 0.0]) if is_known else None
    return Cost(
        list_per_case=ratio(rates.list_usd(usage), count),
        billed_per_case=ratio(usage.cost_usd, count),
        hosted_per_case=ratio(hosted, count),
        per_case=ratio(paid, count),
        per_success=ratio(paid, sum(one.score == 1 for one in sample.graded)),
        tokens_per_case=(usage.input_tokens + usage.output_tokens) / count,
        seconds_per_case=usage.seconds / count,
    )


def spent_by_role(runs: Sequence[RunRecord]) -> dict[str, float | None]:
    """All that was paid for in these runs, with hosted rollouts by the hour."""
    spent: dict[str, float | None] = {}
    for run in runs:
        for role, billed in run.spending.items():
            times = [one.usage.seconds for key, one in run.graded.items() if key[0] == role]
            hosted = _hosted_usd(run, role, sum(times), len(times)) if times else None
            spent[role] = total([spent.get(role, 0.0), billed if hosted is None else hosted])
    return spent


def cases_to_repay(search_usd: float | None, small: Cost, baseline: Cost) -> int | None:
    """None if a price is unknown, or if nothing is saved."""
    if search_usd is None or small.per_case is None or baseline.per_case is None:
        return None
    saving = baseline.per_case - small.per_case
    return math.ceil(search_usd / saving) if saving > 0 else None


def ratio(amount: float | None, of: float | None) -> float | None:
    return amount / of if amount is not None and of else None


def _hosted_usd(run: RunRecord, role: str, seconds: float, rollouts: int) -> float | None:
    if (rates := run.about.models.get(role)) is None or rates.usd_per_hour is None:
        return None
    return rates.usd_per_hour * seconds / HOUR_S / min(run.about.workers, rollouts)
