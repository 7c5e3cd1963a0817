"""Run a grid of tasks, models and searches under one budget, and print its tables."""

import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from harness_search.cli import flags
from harness_search.cli.next_command import repeated, short, to, to_report

if TYPE_CHECKING:
    from rich.console import RenderableType

    from harness_search.cli.output import Output
    from harness_search.reports.table import Table


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a TOML file, or a bundled name such as rq1-small")
    add("--dry-run", action="store_true", help="estimate rollouts and dollars; call no model")
    add("--budget-usd", type=float, metavar="USD", help="a hard limit on all runs in the folder")
    add("--workers", type=int, metavar="N", help="rollouts at once, within each run")
    add("--executor", choices=["local", "ray"], help="where each run's rollouts take place")
    add("--run-dir", metavar="DIR", help="the same folder resumes; default: runs/NAME")


def run(args: Namespace) -> "Output":
    from harness_search.cli.display import watching
    from harness_search.cli.output import Output, line
    from harness_search.common.money import dollars
    from harness_search.experiments import experiment, missing_prices

    with watching() as watcher:
        result = experiment(on_progress=watcher, **flags.keywords_of(args))
    ending = f"Spent {dollars(result.spent_usd)}. The runs are in {result.run_dir}"
    if result.run_dir:
        then = [to_report(short(result.run_dir))]
    elif result.estimate_usd is None:
        ending, then = f"It cannot run yet, as {missing_prices(result.unpriced)}.", []
    else:
        ending = f"Estimated cost: {dollars(result.estimate_usd)}."
        words = [args.file, *repeated(args, "budget_usd", "workers", "executor", "run_dir")]
        if args.budget_usd is None and result.estimate_usd != 0:
            words += ["--budget-usd", math.ceil(result.estimate_usd)]
        then = [to("run it", "experiment", *words)]
    tables = [part for table in result.tables for part in _shown(table)]
    shown = [line(result.title, "bold"), *tables, line(f"\n{ending}")]
    return Output(result.as_json(), shown, next=then)


def _shown(table: "Table") -> Iterator["RenderableType"]:
    from rich import box
    from rich.table import Column, Table

    from harness_search.cli.output import line

    columns = (Column(name, overflow="fold") for name in table.columns)
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        drawn.add_row(*(line("-" if value is None else str(value)) for value in row))
    yield line(f"\n{table.title}", "bold")
    yield drawn if table.rows else line("No rows.")
    yield line(table.note or "")
