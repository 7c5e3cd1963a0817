"""Write a small working task, its cases and a models.toml, for you to edit."""

import shlex
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", help="default: the working folder")


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output, line
    from harness_search.starter import write_starter

    files = [str(file) for file in write_starter(args.folder)]
    task = shlex.quote(args.folder)
    lines = [f"Wrote {', '.join(files)}. Next:", f"  harness-search check {task}"]
    lines.append(f"  harness-search search {task} --model small")
    return Output({"files": files}, [line(text) for text in lines])
