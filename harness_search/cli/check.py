"""Check a task's cases, tools and grader. It calls no model."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    flags.add_task(parser)


def run(args: Namespace) -> "Output":
    from harness_search.analysis.task_check import check_task
    from harness_search.cli.output import Output, line

    found = check_task(flags.task_of(args), limit=args.limit)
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
    if found.teacher_traces:
        shown.append(line(f"{found.teacher_traces} train cases have a teacher's trace."))
    shown += [line(f"  {s:6.1%}  {name}") for name, s in scores.items() if s is not None]
    if gain := found.detectable_gain:
        shown.append(line(f"The test split can detect a gain of {100 * gain:.0f} points or more."))
    shown += [line(f"warning: {text}", "yellow") for text in found.warnings]
    shown += [line(f"error: {text}", "red") for text in found.problems]
    shown += [line("The task is ready.", "green")] * found.ok
    return Output(found.as_json(), shown, failed=not found.ok)
