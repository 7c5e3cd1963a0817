"""The few figures that stand under a verdict."""

from dataclasses import dataclass

from harness_search.common.money import dollars
from harness_search.reports import words
from harness_search.reports.figures import Decision, MeasurementFigures
from harness_search.reports.words import percent, points


@dataclass(frozen=True)
class Tile:
    name: str
    value: str
    detail: str


def tiles(decision: Decision) -> list[Tile]:
    small = decision.small
    if decision.verdict == "unfinished" or not small:
        found = [_best_so_far(decision)]
    else:
        found = [_score(decision, small), _difference(decision), _cost(decision, small)]
        if small.model_share < 1:
            share = percent(small.model_share)
            found.append(Tile("The model decides", share, "of cases; its harness, the rest"))
        if small.handed_over:
            share, wrong = (percent(n / small.rollouts) for n in (small.handed_over, small.wrong))
            found.append(Tile("Handed over", share, f"not passed; {wrong} are wrong"))
    return list(filter(None, [*found, _search(decision)]))


def _best_so_far(decision: Decision) -> Tile | None:
    estimate = next((one.validation for one in decision.searches if one.chosen), None)
    if estimate is None:
        return None
    return Tile("Best so far", percent(estimate), "the search's own estimate, not a test")


def _score(decision: Decision, small: MeasurementFigures) -> Tile:
    detail = f"on {words.count(small.cases, 'case')}"
    if decision.start:
        detail += f", from {percent(decision.start.accuracy.value)} before the search"
    return Tile(words.measure(decision).capitalize(), percent(small.accuracy.value), detail)


def _difference(decision: Decision) -> Tile | None:
    if not (test := decision.gap or decision.gain):
        return None
    found, name = test.difference, "Change by the search"
    if decision.gap:
        side = "Ahead of" if found.value > 0 else "Behind" if found.value < 0 else "Level with"
        name = f"{side} the baseline"
    interval = f"95% interval {points(found.low)} to {points(found.high)}"
    return Tile(name, f"{points(found.value)} points", interval)


def _cost(decision: Decision, small: MeasurementFigures) -> Tile:
    ours, theirs = small.cost, decision.baseline and decision.baseline.cost
    if saved := words.saving(decision):
        return Tile("A switch saves", *saved)
    if ours.is_priced:
        detail = "estimated"
        if theirs and theirs.is_priced:
            detail += f"; {words.per_thousand(theirs.per_case)} on the baseline"
        return Tile("Cost of 1,000 cases", words.per_thousand(ours.per_case), detail)
    detail = "in model and tool calls"
    if theirs:
        detail = f"against {theirs.seconds_per_case:.2f} s for the baseline"
    return Tile("Time per case", f"{ours.seconds_per_case:.2f} s", detail)


def _search(decision: Decision) -> Tile | None:
    if not decision.searches:
        return None
    if not decision.spent_usd:
        kept = sum(edit.kept for edit in decision.edits)
        return Tile("Edits kept", str(kept), f"of {len(decision.edits)} proposed")
    name = "The search cost" if len(decision.searches) == 1 else "The searches cost"
    return Tile(name, dollars(decision.spent_usd), words.repayment(decision) or "in all")
