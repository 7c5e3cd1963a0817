"""A run's progress, and the table that ends it."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from math import ceil
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Table

from harness_search.cli.flags import keywords_of
from harness_search.cli.next_command import short, to_report
from harness_search.cli.output import Output, console, line
from harness_search.cli.time_left import TimeLeft
from harness_search.common.errors import one_line
from harness_search.common.money import dollars
from harness_search.models.wire.server_hints import SERVER_HINTS
from harness_search.runs.no_model import NO_MODEL
from harness_search.runs.progress import Progress, Watcher
from harness_search.runs.results import (
    Evaluation,
    FallbackCurve,
    Incomplete,
    Measurement,
    SearchResult,
)
from harness_search.runs.roles import BASELINE, DIAGNOSIS, FALLBACK, META, MODEL, TEACHER
from harness_search.runs.unwanted import in_words
from harness_search.runs.worst import ClassScore
from harness_search.task.task import Task

if TYPE_CHECKING:
    from harness_search.cli.verdict import Verdict

LOG_EVERY_S = 15
CURVE_ROWS = 6
DIFF_LINES = 40
LABELS = {"start": "starting harness", "best": "best harness"}
DIFF_STYLES = {"+": "green", "-": "red"}


def run_and_show(
    function: Callable[..., Evaluation | SearchResult], task: Task, args: Namespace
) -> Output:
    error = None
    try:
        with watching() as watcher:
            result = function(task, on_progress=watcher, **keywords_of(args))
    except Incomplete as incomplete:
        result, error = incomplete.result, incomplete
    then, verdict = [to_report(short(result.run_dir))], None
    if len(result.measurements) > 1:
        from harness_search.cli.verdict import Verdict  # a lone measurement needs no report

        verdict = Verdict(result.run_dir)
        then += verdict.next(result, task, args) if isinstance(result, SearchResult) else []
    return Output(result.as_json(), list(_summary(result, verdict)), error=error, next=then)


@contextmanager
def watching() -> Iterator[Watcher]:
    """A live line on a terminal; elsewhere, a line now and then."""
    screen, logged = console(stderr=True), time.monotonic()
    time_left = TimeLeft(logged)
    with screen.status(line("starting")) as status:

        def watch(progress: Progress) -> None:
            nonlocal logged
            due = not screen.is_terminal and time.monotonic() > logged + LOG_EVERY_S
            state = f"{_state(progress)} | {time_left.words(progress, time.monotonic())}"
            if progress.news:
                screen.print(line(progress.news), soft_wrap=True)
            if screen.is_terminal:
                status.update(line(state))
            elif due or progress.news:
                logged = time.monotonic()
                screen.print(line(f"  {state}"), soft_wrap=True)

        yield watch


def _state(progress: Progress) -> str:
    rollouts = f"{progress.rollouts}{f'/{progress.max_rollouts}' if progress.max_rollouts else ''}"
    budget = "" if progress.budget_usd is None else f" of ${progress.budget_usd:g}"
    best = "" if progress.best_score is None else f"{progress.best_score:.0%} (estimate)"
    if progress.best_rollouts:
        seen = f"passed {progress.best_passed} of {progress.best_rollouts}"
        best = seen if progress.best_score is None else f"{best}, {seen}"
    spent = f"spent {dollars(progress.spent_usd)}{budget}"
    if progress.spent_usd is None:
        spent = f"spent {dollars(progress.priced_usd)}{budget}, plus unpriced calls"
    parts = f"{rollouts} rollouts", spent, best and f"best {best}"
    return " | ".join(filter(None, (*parts, progress.activity)))


def _summary(
    result: Evaluation | SearchResult, verdict: "Verdict | None"
) -> Iterator[RenderableType]:
    first = next(iter(result.measurements.values()))
    split = result.split if isinstance(result, Evaluation) else "test"
    yield line(f"\n{result.task}: {first.cases} cases (split: {split}), {first.model}", "bold")
    yield _table(result)
    for name, one in _rows(result).items():
        if one.by_kind:
            kinds = (f"{kind} steps {_percent(share)}" for kind, share in one.by_kind.items())
            yield line(f"Agreement, {LABELS.get(name, name)}: {', '.join(kinds)}")
    if isinstance(result, SearchResult) and (result.no_model or result.model_share < 1):
        yield line(f"With the best harness, the model decides {result.model_share:.1%} of cases.")
    elif result.model_share < 1:
        yield line(f"The model decides {result.model_share:.1%} of cases.")
    for name, one in result.measurements.items():
        if counts := _handovers(one):
            yield line(f"{LABELS.get(name, name).capitalize()}: {counts}.")
    yield from _worst_lines(result.worst)
    for name, one in _rows(result).items():
        if one.unwanted_calls:
            calls = in_words(one.unwanted_calls)
            yield line(f"Unwanted calls, {LABELS.get(name, name)}: {calls}", "red")
    if ungraded := sum(len(one.ungraded) for one in result.measurements.values()):
        rest = f"the scores are over the {first.cases} cases that every row has"
        yield line(f"Incomplete: {ungraded} rollouts have no score, so {rest}.", "bold red")
    repairs = sum((Counter(one.repairs) for one in result.measurements.values()), Counter[str]())
    yield from repair_lines(repairs)
    if isinstance(result, SearchResult) and verdict:
        yield from _search_summary(result, verdict)
    elif first.failures:
        yield line(f"Failures, each by its first cause: {_counts(Counter(first.failures))}.")
    if isinstance(result, Evaluation) and result.fallback:
        yield from _fallback_summary(result.fallback, _measure(result))
    for text in result.warnings:
        yield line(f"warning: {text}", "yellow")
    yield line(f"{result.rollouts} rollouts, {_spent(result)}. The run is in {result.run_dir}")
    if verdict:
        yield from verdict.lines()


def _spent(result: Evaluation | SearchResult) -> str:
    by_role = result.spent_by_role
    spent = f"spent {dollars(sum(usd or 0.0 for usd in by_role.values()))}"
    if not (unpriced := [role for role, usd in by_role.items() if usd is None]):
        return spent
    remedy = "--price" if unpriced == [MODEL] else "a price in models.toml"
    if {MODEL, BASELINE, FALLBACK, TEACHER, META, DIAGNOSIS}.issuperset(unpriced):
        remedy += ", and repeat the command"  # a task's own models are priced in new runs only
    return f"{spent}, plus unpriced calls of the {' and the '.join(unpriced)} (give {remedy})"


def repair_lines(repairs: Counter[str]) -> Iterator[RenderableType]:
    for name, count in repairs.most_common():
        yield line(f"Server fault, {name} ({count}): {SERVER_HINTS[name]}.", "yellow")


def _fallback_summary(fallback: FallbackCurve, measure: str) -> Iterator[RenderableType]:
    yield line(f"\nFalling back to {fallback.model}", "bold")
    if fallback.threshold == 0:
        yield line(
            "The validation cases show no need for a handover. If they are few, add more.",
            "yellow",
        )
    else:
        yield _curve(fallback, measure)
    reached, target = fallback.val_accuracy, fallback.target_accuracy
    text = f"On the validation cases the threshold gives {reached:.1%}; the target is {target:.1%}"
    yield (
        line(f"{text}, which none reaches.", "yellow")
        if reached < target - 1e-9
        else line(f"{text}.")
    )


def _curve(fallback: FallbackCurve, measure: str) -> Table:
    """A few points, with the fitted one and both ends. The report has them all."""
    table, curve = Table("", box=box.SIMPLE_HEAD, pad_edge=False), fallback.curve
    for title in ("threshold", "handed over", measure, "at random", "cost/case"):
        table.add_column(title, justify="right")
    for at, point in enumerate(curve):
        is_fitted = point.threshold == fallback.threshold
        if is_fitted or point is curve[-1] or at % ceil(len(curve) / CURVE_ROWS) == 0:
            table.add_row(
                "fitted" if is_fitted else "",
                f"{point.threshold:.4g}",
                *(f"{part:.1%}" for part in (point.share, point.accuracy, point.random_accuracy)),
                dollars(point.usd_per_case),
            )
    return table


def _search_summary(result: SearchResult, verdict: "Verdict") -> Iterator[RenderableType]:
    diff = result.best.diff(result.start).splitlines()
    if diff and result.improved:  # else the verdict's reason says what became of it
        yield line("Improved: the gain is too large to be chance.", "bold green")
    yield from verdict.edit_lines()
    # The end too, since long examples come before the tools and hooks.
    if len(diff) > DIFF_LINES + 1:
        left_out = f"... {len(diff) - DIFF_LINES} more lines in {result.run_dir / 'best.diff'}"
        diff = [*diff[: DIFF_LINES // 3], left_out, *diff[DIFF_LINES // 3 - DIFF_LINES :]]
    for text in ["", *diff, ""] if diff else []:
        yield line(text, DIFF_STYLES.get(text[:1], ""))
    yield line(f"Saved the best harness to {result.best_dir}")
    if result.best.train_words:
        yield line(
            f"Its {result.best.train_words.file_name} has hashes of words that your requests "
            "share, to flag unfamiliar ones."
        )
    yield line(f"The search stopped: {result.stop_reason}.")
    if result.no_model:
        yield line(result.no_model.summary, "bold green" if result.no_model.is_enough else "")
        if result.no_model.is_enough:
            yield line(f"Saved the harness without a model to {result.no_model.harness_dir}")


def _handovers(one: Measurement) -> str:
    parts = {
        f"{one.handed_over} handed over (not passed) and {one.wrong} wrong": one.handed_over,
        f"{one.unfamiliar} unlike the train cases": one.unfamiliar,
    }
    return "; ".join(text for text, count in parts.items() if count)


def _worst_lines(worst: Sequence[ClassScore]) -> Iterator[RenderableType]:
    for kind, own in groupby(worst, lambda one: one.kind):
        counts = (
            f"{one_line(one.name, 60)} ({round(one.right, 1):g} of {one.cases})" for one in own
        )
        yield line(f"Worst {kind}s, with the cases right: {', '.join(counts)}")


def _rows(result: Evaluation | SearchResult) -> Mapping[str, Measurement]:
    if isinstance(result, SearchResult) and result.no_model and result.no_model.measurement:
        return {**result.measurements, NO_MODEL: result.no_model.measurement}
    return result.measurements


def _table(result: Evaluation | SearchResult) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    paired = len(result.measurements) > 1
    titles = [f"{_measure(result)}\n(95% CI)", *["gain, points\n(95% CI)"] * paired]
    for title in [*titles, "cost\n/case", "tokens\n/case", "latency"]:
        table.add_column(title, justify="right", no_wrap=True)
    for name, one in _rows(result).items():
        accuracy = one.accuracy
        table.add_row(
            line(f"baseline: {one.model}" if name == "baseline" else LABELS.get(name, name)),
            f"{accuracy.value:.1%} ({100 * accuracy.low:.0f}-{100 * accuracy.high:.0f})",
            *[_gain(one)] * paired,
            dollars(one.usd_per_case),
            f"{one.tokens_per_case:,.0f}",
            f"{one.seconds_per_case:.2f} s",
        )
    return table


def _measure(result: Evaluation | SearchResult) -> str:
    return "agreement" if result.is_agreement else "accuracy"


def _percent(share: float | None) -> str:
    return "not measured" if share is None else f"{share:.1%}"


def _gain(one: Measurement) -> str:
    if one.gain is None:
        return ""
    return f"{100 * one.gain.value:+.1f} ({100 * one.gain.low:+.0f} to {100 * one.gain.high:+.0f})"


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common(6))
