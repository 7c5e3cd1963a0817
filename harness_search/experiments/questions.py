"""The tables of the paper's four research questions."""

from collections.abc import Iterator, Sequence
from statistics import StatisticsError, correlation, fmean
from typing import get_args

from harness_search.common import statistics
from harness_search.experiments.diversity import diversity
from harness_search.experiments.enough_cases import too_few_cases
from harness_search.experiments.grid import Cell, Study
from harness_search.experiments.plan import folder_name
from harness_search.experiments.rows import Row, difference, named, percent
from harness_search.harness.edit import FailureClass
from harness_search.reports import verdicts
from harness_search.reports.table import Table

KINDS = {
    "context": {"prompt", "rules", "plan", "examples", "skills", "condenser"},
    "tools": {"tools"},
    "orchestration": {"hooks", "subagents", "decoding"},
}
"""The parts of a harness by the paper's kinds of edit. Code counts as tools or as hooks."""


def main(study: Study) -> Iterator[Table]:
    cells = study.grid.cells
    yield _claims(study)
    note = "Adapted is the search chosen on validation; the mean and range are over all searches."
    yield Table.of("Test scores", note, [_scores(study, cell) for cell in cells])
    note = "In deployment, as billed, for one case."
    yield Table.of("Cost", note, [_cost(study, cell) for cell in cells])


def _claims(study: Study) -> Table:
    cells, margin = study.grid.cells, study.plan.margin
    runs = [
        (
            study.test(c),
            study.adapted(c),
            study.test(study.baseline(c.workflow)),
        )
        for c in cells
    ]
    complete = statistics.Comparison.complete  # a rollout with no grade stops an experiment
    gains = verdicts.gains([complete(adapted.minus(start)) for start, adapted, _ in runs])
    gaps = verdicts.gaps(
        [complete(adapted.minus(baseline)) for _, adapted, baseline in runs], margin
    )
    rows = [
        named(cell)
        | {
            "gain": difference(adapted, start),
            "improved": _shown(gain is not None and gain.improved),
            "against baseline": difference(adapted, baseline),
            "gap closed": (
                "both fail"
                if verdicts.both_fail(adapted.score, baseline.score, margin)
                else _closed(cell, gap)
            ),
        }
        for cell, (start, adapted, baseline), gain, gap in zip(
            cells, runs, gains, gaps, strict=True
        )
    ]
    note = (
        "Points, paired by case, with 95% intervals. The gap is closed if the harness is shown to "
        f"be at most {100 * margin:g} points below the baseline. Both claims have Holm's "
        "correction across the rows; the intervals do not."
    )
    return Table.of("Gain and remaining gap", note + too_few_cases(study.grid), rows)


def _closed(cell: Cell, gap: verdicts.Gap | None) -> str:
    if cell.workflow.cases[0].step_kind:  # it takes a judge, and each kind of step
        return "see the verdict"
    return _shown(gap is not None and gap.closed)


def _shown(holds: bool) -> str:
    return "yes" if holds else "not shown"


def _scores(study: Study, cell: Cell) -> Row:
    each = statistics.spread(
        [study.test(cell, search.best).score for search in study.searches(cell)]
    )
    return named(cell) | {
        "cases": study.test(cell).cases,
        "start": percent(study.test(cell).score),
        "adapted": percent(study.adapted(cell).score),
        "mean": percent(each.mean),
        "range": f"{percent(each.least)} to {percent(each.most)}" if each.count > 1 else None,
        "baseline": percent(study.test(study.baseline(cell.workflow)).score),
    }


def _cost(study: Study, cell: Cell) -> Row:
    adapted, baseline = (
        study.adapted(cell),
        study.test(study.baseline(cell.workflow)),
    )
    own, theirs = adapted.usd_per_case, baseline.usd_per_case
    return named(cell) | {
        "adapted, $": own and round(own, 6),
        "baseline, $": theirs and round(theirs, 6),
        "% of baseline": percent(own / theirs) if own is not None and theirs else None,
        "adapted, tokens": round(adapted.tokens_per_case),
        "baseline, tokens": round(baseline.tokens_per_case),
    }


def diversity_and_score(study: Study) -> Iterator[Table]:
    rows: list[Row] = []
    observed, designed, scores = [], [], []
    for workflow in study.grid.workflows:
        cells, baseline = (
            [Cell(workflow, m) for m in study.plan.models],
            study.baseline(workflow),
        )
        observed.append(_rounded(diversity(study.runner.routes(baseline))))
        designed.append(_rounded(diversity(study.runner.reference_routes(workflow))))
        scores.append(fmean(study.adapted(cell).score for cell in cells))
        start = fmean(study.test(cell).score for cell in cells)
        rows.append(
            {
                "task": workflow.name,
                "baseline's diversity": observed[-1],
                "reference's diversity": designed[-1],
                "baseline": percent(study.test(baseline).score),
                "start": percent(start),
                "adapted": percent(scores[-1]),
                "gain": percent(scores[-1] - start),
            }
        )
    note = (
        "Scores are means over the models. Spearman's correlation with the adapted score: "
        f"{_spearman(observed, scores)} for the baseline's diversity, and "
        f"{_spearman(designed, scores)} for that of the tasks' reference solutions."
    )
    yield Table.of("Diversity of tool sequences", note, rows)


def _rounded(value: float | None) -> float | None:
    return value and round(value, 3)


def _spearman(figures: Sequence[float | None], scores: Sequence[float]) -> str:
    pairs = [(x, round(y, 9)) for x, y in zip(figures, scores, strict=True) if x is not None]
    try:
        rho = correlation([x for x, _ in pairs], [y for _, y in pairs], method="ranked")
    except StatisticsError:  # one task, or a figure that is the same for all
        return "undefined"
    return f"{rho:+.2f} over {len(pairs)} tasks"


def ability(study: Study) -> Iterator[Table]:
    rows: list[Row] = []
    for model in study.plan.models:
        cells = [Cell(workflow, model) for workflow in study.grid.workflows]
        start = fmean(study.test(cell).score for cell in cells)
        adapted = fmean(study.adapted(cell).score for cell in cells)
        every = fmean(study.test(c, one.best).score for c in cells for one in study.searches(c))
        rows.append(
            {
                "model": folder_name(model),
                "index": study.plan.ability.get(model),
                "start": percent(start),
                "adapted": percent(adapted),
                "gain": percent(adapted - start),
                "mean search's gain": percent(every - start),
            }
        )
    note = "Means over the tasks. The index is the file's; the starting score is measured."
    yield Table.of("Base ability and gain", note, rows)


def edits(study: Study) -> Iterator[Table]:
    kept = [edit for cell in study.grid.cells for edit in study.chosen(cell).edits]
    rows: list[Row] = []
    for failure in get_args(FailureClass):
        own = [edit for edit in kept if edit.failure_class == failure]
        kinds = {kind: sum(bool(e.parts & parts) for e in own) for kind, parts in KINDS.items()}
        rows.append({"failure class": failure.replace("_", " "), "edits": len(own), **kinds})
    note = (
        "The edits in the chosen harnesses. The class is the one that the proposer gave; an edit "
        "counts under each kind that it touches."
    )
    yield Table.of("Failure classes and kinds of edit", note, rows)


def ablation(study: Study) -> Iterator[Table]:
    rows = []
    for cell in study.grid.cells:
        kept = list(study.chosen(cell).edits)
        for at, edit in enumerate(kept):
            others = study.runner.build(cell, kept[:at] + kept[at + 1 :])
            if others.needs_bank:
                others = others.model_copy(update={"bank": study.chosen(cell).best.bank})
            without = study.test(cell, others)
            figures: Row = {
                "edit": edit.summary,
                "class": edit.failure_class.replace("_", " "),
                "without it": percent(without.score),
                "it adds": difference(study.adapted(cell), without),
            }
            rows.append(named(cell) | figures)
    note = "Each kept edit is left out in turn, on the test cases. Nothing is chosen by this."
    yield Table.of("Ablation", note, rows)
