"""Search for a better harness, then measure it on the test split."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser, *, default_model: str | None = None) -> None:
    flags.add_task(parser, named=default_model is None)
    flags.add_run(parser, model=default_model)
    add = parser.add_argument_group("search").add_argument
    add("--meta-model", metavar="MODEL", help="the frontier model that proposes edits")
    add(
        "--diagnosis-model",
        metavar="MODEL",
        help="names the cause of each failure; none turns it off",
    )
    add("--embedding-model", metavar="MODEL", help="compares texts, or none; default: a local one")
    add(
        "--proposer",
        help="meta, miner, settings or external; default: miner, then meta with --meta-model",
    )
    add("--proposer-dir", metavar="DIR", help="external's workspace; default: RUN_DIR/external")
    add("--proposer-command", metavar="CMD", help="a shell command that makes each edit there")
    add("--only", type=_names, metavar="PART,...", help="change only these, e.g. prompt,tools")
    add("--strategy", help="racing (default) or pareto, the paper's")
    add("--guidance", metavar="TEXT", help="what the meta-agent or external proposer should know")
    add("--keep-ties", action="store_true", help="pareto also keeps an edit that gains nothing")
    add("--seed", type=int, metavar="N", help="the search's seed; default 0")


def run(args: Namespace) -> "Output":
    task = flags.task_of(args)
    from harness_search.api import optimize
    from harness_search.cli.display import run_and_show

    return run_and_show(optimize, task, _with_external(args))


def _with_external(args: Namespace) -> Namespace:
    from harness_search.common.data import plain
    from harness_search.common.errors import BadInput
    from harness_search.search.proposers.external import External
    from harness_search.search.proposers.external.edit_request import Invocation

    if args.proposer != "external" and not (args.proposer_dir or args.proposer_command):
        return args
    if args.proposer not in (None, "external"):
        raise BadInput("--proposer-dir and --proposer-command need --proposer external")
    invocation = Invocation(folder=str(Path.cwd()), flags=plain(vars(args)))
    external = External(args.proposer_dir, args.proposer_command, invocation=invocation)
    return Namespace(**vars(args) | {"proposer": external})


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
