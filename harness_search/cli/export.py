"""Write a project that runs and serves the harness, without the task's cases."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from harness_search.cli import flags
from harness_search.cli.next_command import Next

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    flags.add_deployment(parser, exported=True)
    add = parser.add_argument_group("project").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--include", action="append", metavar="PATH", help="also copy this from the task's folder")


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output, line
    from harness_search.deploy.export import export

    exported = export(
        args.task,
        args.out,
        options=dict(args.option or ()),
        include=args.include or (),
        **{name: getattr(args, name) for name in ("harness", "instructions", "agent", "threshold")},
        **{name: getattr(args, name) for name in ("model", "base_url", "price", "fallback")},
    )
    shown = [
        line(f"Exported to {args.out}, with these files of the task: {', '.join(exported.files)}"),
        *(line(f"warning: {text}", "yellow") for text in exported.warnings),
        line(f"{args.out / 'README.md'} says how to run it."),
    ]
    data = {"out": str(args.out), "files": exported.files, "warnings": exported.warnings}
    command = f"cd {shlex.quote(str(args.out))} && uv run main.py --help"
    return Output(data, shown, next=[Next("install it and see its flags", command)])
