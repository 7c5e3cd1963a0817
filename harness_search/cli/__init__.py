"""The `harness-search` command. A verb imports what it needs when it runs, so `--help` is quick."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from harness_search.cli import (
    check,
    demo,
    evaluate,
    experiment,
    export,
    init,
    proxy,
    registry,
    report,
    run,
    search,
    serve,
    tasks,
    try_edit,
)

VERBS = {
    "demo": demo,
    "init": init,
    "tasks": tasks,
    "check": check,
    "eval": evaluate,
    "search": search,
    "try": try_edit,
    "report": report,
    "experiment": experiment,
    "run": run,
    "export": export,
    "serve": serve,
    "proxy": proxy,
    "registry": registry,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see `{self.prog} --help`\n")


def main(argv: Sequence[str] | None = None, *, says_next: bool = True) -> int:
    """`says_next` is off in an exported project, which has no `harness-search` command."""
    parser = _Parser(
        prog="harness-search",
        description="Search for the harness with which a small model does your workflow well.",
        epilog="To begin, run `harness-search demo`, or `harness-search init mine`.",
    )
    verbs = parser.add_subparsers(dest="verb", metavar="VERB")
    for name, module in VERBS.items():
        verb = verbs.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(verb)
        verb.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args(argv)
    if args.verb is None:
        parser.print_help()
        return 2
    from harness_search.cli.output import execute

    return execute(VERBS[args.verb].run, args, says_next=says_next)
