"""What to do about a verdict."""

from typing import Literal

from harness_search.reports.figures import Decision
from harness_search.reports.verdicts import saves_nothing

type Remedy = Literal["serve", "baseline", "judge", "more cases", "other"]


def scored_less(decision: Decision) -> bool:
    """The search's choice did worse on the test than the harness that it began with."""
    return decision.gain is not None and decision.gain.difference.value < -1e-9


def advise(decision: Decision) -> tuple[Remedy, str]:
    """The kind of next step, and the words for it if the verdict's reason has none."""
    small, baseline, gap = decision.small, decision.baseline, decision.gap
    more = "Record more conversations" if small and small.by_kind else "Add cases"
    match decision.verdict:
        case "switch" if scored_less(decision):
            return "other", "Keep the starting harness, and test it with eval and --baseline."
        case "switch":
            return "serve", ""
        case "no baseline":
            return "baseline", ""
        case "needs a judge":
            return "judge", ""
        case "not enough cases" if gap and not gap.needs_grades:
            return "more cases", ""
        case "stay" if decision.both_fail:
            return "other", "Read the failures: the cases or the grader may be at fault."
        case "stay" if small and baseline:
            if saves_nothing(small.cost.per_case, baseline.cost.per_case):
                return "other", "Try a model that costs less than the baseline."
            if 2 * small.wrong_without_model > small.wrong:
                return "more cases", (
                    f"The harness made {small.wrong_without_model} of the {small.wrong} mistakes "
                    f"without the model, so a larger one would not help there. {more} for it to "
                    "learn from, and search again."
                )
            if not decision.searches:
                return "other", "Search for a better harness, or try a larger model."
            return "other", (
                f"Read the failures. {more} like them and search again, or try a larger model."
            )
    return "other", ""
