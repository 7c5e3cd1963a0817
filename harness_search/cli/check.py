"""Check a task's cases, tools and grader and, with --model, the model's server."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from rich.console import RenderableType

    from harness_search.cli.output import Output
    from harness_search.runs.preflight import Findings


def configure(parser: ArgumentParser) -> None:
    flags.add_task(parser)
    flags.add_check(parser)
    parser.add_argument("--teacher", metavar="MODEL", help="as in search; it is not called here")


def run(args: Namespace) -> "Output":
    from harness_search.api.task_check import check_task
    from harness_search.cli.output import Output, line
    from harness_search.common.errors import BadInput

    if not args.model and (alone := flags.keywords_of(args).keys() - {"limit", "teacher"}):
        raise BadInput(f"--{min(alone).replace('_', '-')} goes with --model; name the model")
    task = flags.task_of(args)
    found = check_task(task, limit=args.limit, has_teacher=bool(args.teacher))
    scores = {
        "an idle agent": found.idle_score,
        "the reference solution": found.reference_score,
        "the expected answers": found.expected_score,
        **found.wrong_scores,
    }
    shown = []
    if found.cases:
        splits = ", ".join(f"{count} {split}" for split, count in found.splits.items())
        shown.append(line(f"{found.task}: {found.cases} cases ({splits}), {found.tools} tools"))
    if 0 < found.checked < found.cases:
        shown.append(line(f"Scored on {found.checked} cases; --limit {found.cases} takes all."))
    if found.teacher_traces:
        shown.append(line(f"{found.teacher_traces} train cases have a teacher's trace."))
    shown += [line(f"  {s:6.1%}  {name}") for name, s in scores.items() if s is not None]
    if gain := found.detectable_gain:
        shown.append(line(f"The test split can detect a gain of {100 * gain:.0f} points or more."))
    warnings = [f"warning: {text}" for text in found.warnings]
    shown += [line(text) for text in found.notes if text not in warnings]
    shown += [line(text, "yellow") for text in warnings]
    shown += [line(f"error: {text}", "red") for text in found.problems]
    shown += [line("The task is ready.", "green")] * found.ok
    if not (args.model and found.ok):
        return Output(found.as_json(), shown, failed=not found.ok)
    from harness_search.api import check_model
    from harness_search.runs.teacher import teachers_task

    keywords = flags.keywords_of(args)
    if keywords.pop("teacher", None):  # there are no answers yet to score the model by
        served = replace(check_model(teachers_task(task), **keywords), scores=[])
    else:
        served = check_model(task, **keywords)
    data = {"ok": not served.problems, "spent_usd": served.spent_usd, "model": served.as_json()}
    return Output(found.as_json() | data, [*shown, *_lines(served)], failed=bool(served.problems))


def _lines(served: "Findings") -> "Iterator[RenderableType]":
    from harness_search.cli.display import repair_lines
    from harness_search.cli.output import line

    if scores := served.scores:
        yield line(f"The model scores {sum(scores):g} of {len(scores)} on train cases.")
    if served.proposals is not None:
        yield line(f"Proposals that the limits buy: about {served.proposals}.")
    yield from repair_lines(served.repairs)
    yield from (line(f"warning: {text}", "yellow") for text in served.warnings)
    yield from (line(f"error: {text}", "red") for text in served.problems)
    if not (served.problems or served.warnings or served.repairs):
        yield line("No fault of the server was found.", "green")
