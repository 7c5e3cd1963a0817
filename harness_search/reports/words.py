"""Figures and verdicts in words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from harness_search.common.money import dollars
from harness_search.common.statistics import MOST_CASES, Estimate
from harness_search.reports.advice import advise, scored_less
from harness_search.reports.figures import Decision, MeasurementFigures, Report, score_of
from harness_search.reports.lineage import EditRecord
from harness_search.reports.verdicts import Gap, Verdict, saves_nothing
from harness_search.runs.unwanted import in_words
from harness_search.task.task import Task

NONE = "\N{EN DASH}"
LABELS = {
    "start": "Starting harness",
    "best": "Best harness",
    "harness": "Harness",
    "baseline": "Baseline",
}
WEAK_BASELINE = 0.5


def label(name: str) -> str:
    return LABELS.get(name, name.capitalize())


def measure(*measured: Decision | MeasurementFigures) -> str:
    """What their scores are called."""
    names = {"agreement" if one.is_agreement else "accuracy" for one in measured}
    return " or ".join(sorted(names)) or "accuracy"


def mode(name: str) -> str:
    """A failure mode or an ending. The name of a task's own check stays as it is."""
    return name if name.startswith("check: ") else name.replace("_", " ")


def short(model: str) -> str:
    """Without its provider or folder. Tables of measurements have the whole name."""
    return model.rstrip("/").rpartition("/")[2]


def percent(share: float | None) -> str:
    return NONE if share is None else f"{share:.1%}"


def points(difference: float | None) -> str:
    if difference is None:
        return NONE
    return f"{100 * difference:+z.1f}".replace("-", "\N{MINUS SIGN}")


def per_thousand(usd_per_case: float | None) -> str:
    usd = usd_per_case and 1000 * usd_per_case
    return f"${usd:,.2f}" if usd and usd >= 0.1 else dollars(usd)


def saving(decision: Decision) -> tuple[str, str] | None:
    """As a share and in dollars. Like `repayment`, it is promised only for a switch."""
    small, baseline, ratio = decision.small, decision.baseline, decision.cost_ratio
    if not (decision.verdict == "switch" and small and baseline and small.cost.is_priced):
        return None
    ours, theirs = small.cost.per_case or 0.0, baseline.cost.per_case
    if ratio is None or not theirs:
        return None
    share = percent(min(1 - ratio, 0.999) if ours else 1)  # only what is free saves 100%
    costs = f"{per_thousand(ours)}, not {per_thousand(theirs)}"
    return share, f"about {per_thousand(theirs - ours)} for 1,000 cases ({costs})"


def repayment(decision: Decision) -> str:
    if not (saving(decision) and decision.cases_to_repay):
        return ""
    return f"a switch repays it in about {count(decision.cases_to_repay, 'case')}"


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def accuracy(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({100 * estimate.low:.0f} to {100 * estimate.high:.0f})"


def difference(estimate: Estimate) -> str:
    return f"{points(estimate.value)} ({points(estimate.low)} to {points(estimate.high)})"


def verdict(decision: Decision) -> str:
    if decision.verdict == "not enough cases" and decision.gap and decision.gap.more_cases:
        return f"Not enough cases: {_more(decision.gap)}"
    return decision.verdict.capitalize()


def headline(report: Report) -> str:
    if len(report.decisions) > 1:
        return _tally(report.decisions).capitalize()
    (only,) = report.decisions
    match only.verdict:
        case "switch" if only.small and not only.small.model_share:
            return f"Switch to the harness: it decides without {short(only.model)}"
        case "switch":
            return f"Switch to {short(only.model)}"
        case "stay" if only.baseline:
            return f"Stay with {short(only.baseline.model)}"
        case "no baseline" if only.gain:
            shown = "Improved" if only.gain.improved else "No gain shown"
            shown = "Scored less than at the start" if scored_less(only) else shown
            return f"{shown}, with no baseline to compare"
        case "needs a judge":
            return "No verdict yet: nobody judged the text"
        case "unfinished":
            return "No verdict yet: the run has not finished"
    return verdict(only)


def _tally(decisions: Sequence[Decision]) -> str:
    noun = "comparison"
    if len({one.task for one in decisions}) == len(decisions):
        noun = "task"
    elif len({one.model for one in decisions}) == len(decisions):
        noun = "model"
    counts = Counter[str](one.verdict for one in decisions)
    if len(counts) == 1:
        every = "both" if len(decisions) == 2 else f"all {len(decisions)}"
        return f"{decisions[0].verdict} for {every} {noun}s"
    found = (name for name in get_args(Verdict.__value__) if counts[name])
    return "; ".join(f"{name} for {count(counts[name], noun)}" for name in found)


def edit_title(edit: EditRecord) -> str:
    again = f" (edit {edit.repeats}, tried again)" if edit.repeats else ""
    return f"{edit.summary}{again}{replacement(edit)}"


def replacement(edit: EditRecord) -> str:
    if edit.is_replaced:
        return f" (replaced by edit {'+'.join(map(str, sorted({*edit.replaced.values()})))})"
    parts = (f"edit {n} replaces its {mode(part)}" for part, n in edit.replaced.items())
    return f" ({'; '.join(parts)})" if edit.replaced else ""


def lead(report: Report) -> str:
    if len(report.decisions) == 1:
        return reason(report.decisions[0], report.margin)
    return (
        f"Verdicts for {len(report.decisions)} pairs of a task and a model. A switch needs "
        f"{measure(*report.decisions)} shown to be within {100 * report.margin:g} points of the "
        "baseline, after correcting for the number of pairs."
    )


def reason(decision: Decision, margin: float) -> str:
    saved = saving(decision)
    on_saving = saved and f"A switch saves {saved[0]} of the cost, {saved[1]}."
    parts = _on_gap(decision, margin), on_saving, _on_handovers(decision), _on_gain(decision)
    return " ".join(filter(None, (*parts, advise(decision)[1])))


def _on_handovers(decision: Decision) -> str:
    if decision.verdict == "unfinished" or not (small := decision.small):
        return ""
    of_all = f"of {count(small.rollouts, 'case' if small.trials == 1 else 'rollout')}"
    sentences = {
        f"The harness handed over {small.handed_over:,} {of_all}, which count as not passed; "
        f"it got {small.wrong:,} wrong.": small.handed_over,
        f"The fallback took over {small.to_fallback:,} {of_all}.": small.to_fallback,
    }
    return " ".join(text for text, times in sentences.items() if times)


def _on_score(decision: Decision, small: MeasurementFigures) -> str:
    """The model is credited with the score only if it decided every case."""
    model, share = short(decision.model), small.model_share
    who = model
    if share < 1:
        part = f"{percent(share)} of the cases, and its harness the rest"
        who = f"{model} decides {part if share else 'none of the cases'}. The harness"
    verb = "has an agreement of" if decision.is_agreement else "scores"
    kinds = [f"{kind} steps {percent(x)}" for kind, x in small.by_kind.items() if x is not None]
    by_kind = f" ({', '.join(kinds)})" if kinds else ""
    return f"{who} {verb} {percent(small.accuracy.value)}{by_kind}"


def _on_gap(decision: Decision, margin: float) -> str:
    small, baseline, gap = decision.small, decision.baseline, decision.gap
    if decision.verdict == "unfinished" or not small:
        return "The run is in progress, or was stopped. Its figures so far are below."
    scores = _on_score(decision, small)
    if not (baseline and gap):
        return (
            f"{scores} on {count(small.cases, 'case')}. To learn whether to switch, repeat the "
            "command with --baseline and the model that you use today."
        )
    scores += f", against {percent(baseline.accuracy.value)} for {short(baseline.model)}."
    allowed, cases = f"the margin of {100 * margin:g} points", count(gap.cases, "case")
    the_gap = f"the gap on {gap.kind} steps" if gap.kind else "the gap"
    if decision.both_fail:
        return f"{scores} Both fail nearly every case, so to match the baseline shows nothing."
    if gap.wider:
        return f"{scores} On {cases}, {the_gap} is shown to be wider than {allowed}."
    if saves_nothing(small.cost.per_case, baseline.cost.per_case):
        return f"{scores} It costs no less per case, so a switch would save nothing."
    if decision.verdict == "needs a judge":
        return (
            f"{scores} A text step passed whenever the model spoke. To learn whether to switch, "
            "repeat the command with --judge and a model that compares the texts."
        )
    if gap.closed:
        return f"{scores} On {cases}, any loss is shown to be within {allowed}."
    if gap.needs_grades:
        return (
            f"{scores} That is on the {cases} with a grade, and the others could reverse it. "
            "Repeat the command: it grades them again, or says why it cannot."
        )
    unsettled = f"{scores} With {cases}, {the_gap} may lie on either side of {allowed}."
    measured = gap.by_kind[gap.kind] if gap.kind else gap.difference
    if not measured.low <= -margin <= measured.high:
        test = f"the test of {gap.kind} steps" if gap.kind else "the test"
        unsettled = f"{scores} With {cases}, {test} at {allowed} is not conclusive:"
        unsettled += " it is stricter than the interval."
    if gap.more_cases is None:
        return f"{unsettled} It is so near the margin that {MOST_CASES:,} more would not tell."
    side = "a switch" if measured.value > -margin else "staying"
    return f"{unsettled} If the gap is as measured, {_more(gap)} should settle it for {side}."


def _more(gap: Gap) -> str:
    if gap.more_conversations:
        return f"{_about(gap.more_conversations)} more test conversations"
    return f"{_about(gap.more_cases or 0)} more"


def _about(number: int) -> str:
    """Rounded up to two digits, as the third would claim too much."""
    step = 10 ** max(len(str(number)) - 2, 0)
    return f"about {math.ceil(number / step) * step:,}"


def _on_gain(decision: Decision) -> str:
    if not (gain := decision.gain):
        return ""
    if not any(edit.kept for edit in decision.edits) and gain.difference.value == 0:
        return "No edit held up, so the best harness is the starting one."
    if scored_less(decision):
        return (
            "The harness that the search chose scored less than the starting one: "
            f"{percent(score_of(decision.small))} against {percent(score_of(decision.start))}."
        )
    shown = "a gain that the paired test confirms" if gain.improved else "which is no proven gain"
    moved = points(gain.difference.value)
    return f"The search moved {measure(decision)} by {moved} points, {shown}."


def caveats(decision: Decision) -> Iterator[str]:
    small, baseline = decision.small, decision.baseline
    if decision.agent != Task.agent:
        yield f"It ran on the {decision.agent} agent."
    if decision.verdict == "unfinished" or not small:
        return
    if (spread := decision.spread) and spread.count > 1:
        yield (
            f"This is one of {spread.count} searches, chosen on validation. On test their mean is "
            f"{percent(spread.mean)}, from {percent(spread.least)} to {percent(spread.most)}."
        )
    if waiting := sum(not search.finished for search in decision.searches):
        yield f"With {count(waiting, 'search')} unfinished, the choice may still change."
    yield from (f"{text[0].upper()}{text[1:]}." for text in decision.warnings)
    if small.splits != ("test",):
        yield "These are not only test cases: a search may have fitted the harness to them."
    if small.handed_over:
        yield (
            "The costs leave out whoever takes the cases that were handed over. To measure a "
            "larger model on them, run eval with --fallback."
        )
    if missing := sum(one.missing for one in (decision.start, small, baseline) if one):
        yield (
            f"Left out for want of a grade: {count(missing, 'rollout')}. The scores of a run are "
            "over the cases that all its measurements have."
        )
    if baseline and (gap := decision.gap) and gap.cases < max(small.cases, baseline.cases):
        yield (
            f"The gap counts only the {count(gap.cases, 'case')} that both ran. Each "
            f"{measure(decision)} and cost is over that model's own cases."
        )
    yield from doubts(decision)


def unwanted(decision: Decision) -> str:
    if not (decision.small and decision.small.unwanted_calls):
        return ""
    source = "log" if decision.small.by_kind else "case"
    calls = in_words(decision.small.unwanted_calls)
    return f"Unwanted calls, of tools that the {source} does not call there: {calls}."


def doubts(decision: Decision) -> Iterator[str]:
    """The caveats on the comparison with the baseline."""
    small, baseline = decision.small, decision.baseline
    if not (small and baseline):
        return
    if baseline.accuracy.value < WEAK_BASELINE and not decision.both_fail:
        yield "The baseline itself fails most of this task, so matching it says little."
    if not (small.cost.is_priced and baseline.cost.is_priced):
        # A rollout does not keep the tokens of its two models apart.
        where = " with a new --run-dir" if decision.fallback else ""
        yield (
            f"A model here has no bill or no known price, so this rests on {measure(decision)} "
            "alone. To add the cost, give it a price or usd_per_hour in models.toml, and repeat "
            f"the search or eval{where}."
        )
