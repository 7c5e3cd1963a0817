"""Write a small working task, its cases and a models.toml, for you to edit."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_search.cli.next_command import to

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", help="default: the working folder")


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output, line
    from harness_search.starter import write_starter

    files = [str(file) for file in write_starter(args.folder)]
    shown = line(f"Wrote {', '.join(files)}. They work as they are; edit them for your workflow.")
    return Output({"files": files}, [shown], next=[to("check the task", "check", args.folder)])
