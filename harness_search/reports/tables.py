"""The tables that the page, Markdown and the terminal share."""

from collections import Counter
from itertools import takewhile

from harness_search.common.money import dollars, total
from harness_search.reports import words
from harness_search.reports.figures import Decision, MeasurementFigures, Report, score_of
from harness_search.reports.lineage import EditRecord
from harness_search.reports.table import Table, Value
from harness_search.reports.words import NONE, percent

MAX_MODES = 8
FAULTS_NOTE = "Shares of rollouts. One that fails several checks counts under each."


def text(cell: Value) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
    return NONE if cell is None else str(cell)


def text_columns(table: Table) -> int:
    """How many columns at the left hold names, not figures."""
    columns = zip(*table.rows, strict=False)
    return len(list(takewhile(lambda cells: any(text(c)[:1].isalpha() for c in cells), columns)))


def name_of(decision: Decision, report: Report) -> str:
    """The task, with the run where that alone tells two decisions apart."""
    names = [(d.task, words.short(d.model)) for d in report.decisions]
    alike = names.count((decision.task, words.short(decision.model)))
    return f"{decision.task} ({decision.run})" if alike > 1 else decision.task


def verdicts(report: Report) -> Table:
    columns = ["Task", "Model", "Verdict", "Start", "Result", "Baseline"]
    columns += ["Difference (95% CI)", "Cost"]
    rows = [
        [
            name_of(d, report),
            d.model,
            words.verdict(d),
            *(percent(score_of(one)) for one in (d.start, d.small, d.baseline)),
            words.difference(d.gap.difference) if d.gap else NONE,
            percent(d.cost_ratio),
        ]
        for d in report.decisions
    ]
    note = "Differences are points, paired by case. Cost is a share of the baseline's, as paid."
    return Table("Against the baseline", columns, rows, note)


def averages(report: Report) -> Table:
    columns = ["Model", "Tasks", "Start", "Chosen", "Mean search", "Baseline", "Worst difference"]
    rows: list[list[Value]] = [
        [
            one.model,
            one.tasks,
            *map(percent, (one.start, one.chosen, one.mean_search, one.baseline)),
            words.points(one.worst_gap),
        ]
        for one in report.averages
    ]
    return Table("Averages", columns, rows, "Each task counts once. An average can hide a gap.")


def accuracy_and_cost(decision: Decision) -> Table:
    measured = compared(decision).values()
    routed = any(one.model_share < 1 for one in measured)
    hosted = any(one.cost.hosted_per_case is not None for one in measured)
    repeated = any(one.trials > 1 for one in measured)
    measure = words.measure(decision).capitalize()
    kinds = dict.fromkeys(kind for one in measured for kind in one.by_kind)
    columns = ["", f"{measure} (95% CI)", *(f"{kind.capitalize()} steps" for kind in kinds)]
    columns += [*["pass^k"] * repeated, *["Model decides"] * routed, "List price", "As billed"]
    columns += [*["By the hour"] * hosted, "Per success", "Tokens", "Latency"]
    rows = [
        [
            f"{words.label(name)}: {one.model}" if name == "baseline" else words.label(name),
            words.accuracy(one.accuracy),
            *(percent(one.by_kind.get(kind)) for kind in kinds),
            *[f"{percent(one.pass_k)} (k={one.trials})"] * repeated,
            *[percent(one.model_share)] * routed,
            dollars(one.cost.list_per_case),
            dollars(one.cost.billed_per_case),
            *[_dollars_if_any(one.cost.hosted_per_case)] * hosted,
            _dollars_if_any(one.cost.per_success),
            f"{one.cost.tokens_per_case:,.0f}",
            f"{one.cost.seconds_per_case:.2f} s",
        ]
        for name, one in compared(decision).items()
    ]
    note = "For one case. The list price ignores the server's caching; the bill does not."
    return Table(f"{measure} and cost", columns, rows, note)


def outcomes(decision: Decision) -> Table:
    """Empty unless some rollout was handed over or unfamiliar."""
    measured = compared(decision)
    counts = {
        "Passed": [one.passed for one in measured.values()],
        "Wrong": [one.wrong for one in measured.values()],
        "Handed over": [one.handed_over for one in measured.values()],
        "Taken by the fallback": [one.to_fallback for one in measured.values()],
        "Unlike the train cases": [one.unfamiliar for one in measured.values()],
    }
    shown = {name: of for name, of in counts.items() if any(of) or name in ("Passed", "Wrong")}
    rows = list(zip(map(words.label, measured), *shown.values(), strict=True))
    note = (
        "Counts of rollouts. One that is handed over with no fallback is neither passed nor "
        "wrong, and scores 0. Any other is one of the two."
    )
    return Table("Outcomes", ["", *shown], rows if len(shown) > 2 else [], note)


def worst(decision: Decision) -> Table:
    rows: list[list[Value]] = [
        [
            one.kind.capitalize(),
            one.name,
            one.cases,
            round(one.right, 1),
            percent(one.right / one.cases),
        ]
        for one in (decision.small.worst if decision.small else ())
    ]
    columns = ["Kind", "Expected", "Cases", "Right", words.measure(decision).capitalize()]
    return Table("Worst labels and tools", columns, rows, "By what the cases expect.")


def unwanted(decision: Decision) -> Table:
    measured = compared(decision)
    tools = dict.fromkeys(tool for one in measured.values() for tool in one.unwanted_calls)
    rows: list[list[Value]] = [
        [tool, *(one.unwanted_calls.get(tool, 0) for one in measured.values())] for tool in tools
    ]
    note = "Cases with a call of a tool that may write, which the case or log does not call."
    return Table("Unwanted calls", ["Tool", *map(words.label, measured)], rows, note)


def searches(decision: Decision) -> Table:
    rows: list[list[Value]] = [
        [
            f"{one.run} (chosen)" if one.chosen and len(decision.searches) > 1 else one.run,
            percent(one.validation),
            percent(one.test),
            dollars(one.spent_usd),
            one.stop_reason or "not yet",
        ]
        for one in decision.searches
    ]
    if (spread := decision.spread) and spread.deviation is not None:
        mean = f"{percent(spread.mean)} \N{PLUS-MINUS SIGN} {100 * spread.deviation:.1f}"
        rows.append(["Mean and standard deviation", "", mean, "", ""])
    return Table("Searches", ["Run", "Own estimate", "Test", "Spent", "Stopped"], rows)


def spending(decision: Decision) -> Table:
    rows = [[role, dollars(usd)] for role, usd in decision.spent_by_role.items()]
    note = "What these runs paid for themselves, without any test that another run made for them."
    if repayment := words.repayment(decision):
        note += f" {repayment.capitalize()}."
    rows.append(["Total", dollars(decision.spent_usd)])
    return Table("Spent, by role", ["Role", "Spent"], rows, note)


def bills(report: Report) -> Table:
    """Empty for a single run."""
    billed = report.billed_by_run
    rows = [[run, dollars(usd)] for run, usd in billed.items()]
    rows = [*rows, ["Total", dollars(total(billed.values()))]] if len(rows) > 1 else []
    note = "Every call of every run, as billed: baselines and shared tests too."
    return Table("Spent in all", ["Run", "Spent"], rows, note)


def failure_shares(decision: Decision) -> dict[str, list[float]]:
    """The commonest modes, each with its share of every measurement's rollouts."""
    measured = named(decision).values()
    weight = sum((Counter(one.faults) for one in measured), Counter[str]())
    ranked = [mode for mode, _ in weight.most_common()]
    shares = {mode: [one.faults.get(mode, 0.0) for one in measured] for mode in ranked}
    if rest := [shares.pop(mode) for mode in ranked[MAX_MODES:]]:
        others = f"{words.count(len(rest), 'other mode')}, each at most"
        shares[others] = [max(own) for own in zip(*rest, strict=True)]
    return shares


def failures(decision: Decision) -> Table:
    rows = [[words.mode(mode), *map(percent, of)] for mode, of in failure_shares(decision).items()]
    columns = ["Mode", *map(words.label, named(decision))]
    return Table("Failure modes", columns, rows, FAULTS_NOTE)


def edits(decision: Decision) -> Table:
    rows: list[list[Value]] = [
        [
            one.number,
            parent(one),
            words.edit_title(one),
            one.prediction,
            outcome(one),
            "replaced" if one.is_replaced else one.kept,
        ]
        for one in decision.edits
    ]
    return Table("Edits", ["Edit", "Built on", "Change", "Prediction", "Outcome", "Kept"], rows)


def parent(edit: EditRecord) -> str:
    return f"edit {'+'.join(map(str, edit.parent))}" if edit.parent else "the starting harness"


def outcome(edit: EditRecord) -> str:
    tally = edit.outcome
    if not tally.compared:
        return "not compared"
    return (
        f"{tally.better} better, {tally.worse} worse, of {words.count(tally.compared, 'rollout')}"
    )


def fallback(decision: Decision) -> Table:
    curve = decision.fallback.curve if decision.fallback else ()
    rows = [
        [percent(p.share), percent(p.accuracy), percent(p.random_accuracy), dollars(p.usd_per_case)]
        for p in curve
    ]
    measure = words.measure(decision).capitalize()
    return Table("Fallback", ["Taken over", measure, "If at random", "Cost per case"], rows)


def measurements(report: Report) -> Table:
    rows: list[list[Value]] = [
        [
            one.run,
            words.label(one.name),
            one.model,
            f"{one.cases:,} ({'+'.join(one.splits)})",
            one.trials,
            words.accuracy(one.accuracy),
            dollars(one.cost.per_case),
        ]
        for one in report.measurements
    ]
    measure = words.measure(*report.measurements).capitalize()
    columns = ["Run", "Measured", "Model", "Cases", "Trials", f"{measure} (95% CI)", "Per case"]
    return Table("All measurements", columns, rows)


def named(decision: Decision) -> dict[str, MeasurementFigures]:
    """By the part that each plays here: another run's own harness may be the baseline."""
    small = decision.small.name if decision.small else ""
    parts = {"start": decision.start, small: decision.small, "baseline": decision.baseline}
    return {name: one for name, one in parts.items() if one}


def compared(decision: Decision) -> dict[str, MeasurementFigures]:
    """With the method that uses no language model."""
    alone = decision.no_model and decision.no_model.measurement
    return named(decision) | ({alone.name: alone} if alone else {})


def _dollars_if_any(amount: float | None) -> str:
    return NONE if amount is None else dollars(amount)
