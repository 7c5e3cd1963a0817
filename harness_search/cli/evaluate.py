"""Measure a harness on a task."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    flags.add_task(parser)
    flags.add_run(parser)
    parser.add_argument("--split", choices=["train", "val", "test", "all"], help="default: test")
    add = parser.add_argument_group("fallback").add_argument
    add("--fallback", metavar="MODEL", help="a larger model, for the cases that look unreliable")
    add(
        "--target-accuracy",
        type=float,
        metavar="0..1",
        help="on the validation cases; default: three quarters of the way to the larger model's",
    )


def run(args: Namespace) -> "Output":
    task = flags.task_of(args)
    from harness_search.api import evaluate
    from harness_search.cli.display import run_and_show

    return run_and_show(evaluate, task, args)
