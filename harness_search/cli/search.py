"""Search for a better harness, then measure it on the test split."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser, *, default_model: str | None = None) -> None:
    flags.add_task(parser, named=default_model is None)
    flags.add_run(parser, model=default_model)
    add = parser.add_argument_group("search").add_argument
    add("--meta-model", metavar="MODEL", help="the frontier model that proposes edits")
    add("--diagnosis-model", metavar="MODEL", help="names the cause of each train failure")
    add("--proposer", help="meta, miner or settings; default: meta with --meta-model, else miner")
    add("--strategy", help="racing (default) or pareto, the paper's")
    add("--keep-ties", action="store_true", help="pareto also keeps an edit that gains nothing")
    add("--seed", type=int, metavar="N", help="the search's seed; default 0")


def run(args: Namespace) -> "Output":
    task = flags.task_of(args)
    from harness_search.api import optimize
    from harness_search.cli.display import run_and_show

    return run_and_show(optimize, task, args)
