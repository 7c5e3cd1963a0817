"""Check a task's cases, tools and grader and, with --model, the model's server."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_search.cli import flags
from harness_search.cli.next_command import MODEL_FLAGS, TASK_FLAGS, Next, model_named, repeated, to

if TYPE_CHECKING:
    from rich.console import RenderableType

    from harness_search.cli.output import Output
    from harness_search.runs.preflight import Findings
    from harness_search.task.task import Task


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
        tools = f"{found.tools} tool{'s' * (found.tools != 1)}"
        shown.append(line(f"{found.task}: {found.cases} cases ({splits}), {tools}"))
    if 0 < found.checked < found.cases:
        shown.append(line(f"Scored on {found.checked} cases; --limit {found.cases} takes all."))
    if found.teacher_traces:
        shown.append(line(f"{found.teacher_traces} train cases have a teacher's trace."))
    if rows := [line(f"  {s:6.1%}  {name}") for name, s in scores.items() if s is not None]:
        shown += [line("The grader's scores; only a right solution should score high:"), *rows]
    if gain := found.detectable_gain:
        shown.append(line(f"The test split can detect a gain of {100 * gain:.0f} points or more."))
    warnings = [f"warning: {text}" for text in found.warnings]
    shown += [line(text) for text in found.notes if text not in warnings]
    shown += [line(text, "yellow") for text in warnings]
    shown += [line(f"error: {text}", "red") for text in found.problems]
    if found.ok and (count := len(found.urgent)):
        first = "warning" if count == 1 else f"{count} warnings"
        shown.append(line(f"Act on the first {first} before you search.", "yellow"))
    elif found.ok:
        shown.append(line("The task is ready.", "green"))
    then = [_next(task, args)]
    if not (args.model and found.ok):
        return Output(found.as_json(), shown, failed=not found.ok, next=then)
    from harness_search.api import check_model
    from harness_search.runs.teacher import teachers_task

    keywords = flags.keywords_of(args)
    if keywords.pop("teacher", None):  # there are no answers yet to score the model by
        served = replace(check_model(teachers_task(task), **keywords), scores=[])
    else:
        served = check_model(task, **keywords)
    data = {"ok": not served.problems, "spent_usd": served.spent_usd, "model": served.as_json()}
    if not (args.meta_model or args.budget_usd or args.max_rollouts):
        served = replace(served, proposals=None)  # of a search that nobody has described
    lines = [*shown, *_lines(served)]
    return Output(found.as_json() | data, lines, failed=bool(served.problems), next=then)


def _next(task: "Task", args: Namespace) -> Next:
    words = [args.task, *repeated(args, *TASK_FLAGS, "teacher")]
    if not args.model:
        model = model_named("small", task.folder)
        return to("try the small model on three cases", "check", *words, "--model", model)
    words += repeated(args, *MODEL_FLAGS, "meta_model", "budget_usd", "max_rollouts")
    return to("search (--meta-model and --baseline add a frontier model)", "search", *words)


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
