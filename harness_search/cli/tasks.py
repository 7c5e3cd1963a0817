"""List the bundled tasks."""

import ast
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_search.cli.next_command import to

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    """It has no flags of its own."""


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output, line
    from harness_search.task.inputs.tasks import bundled_tasks

    about = {
        name: (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
        for name, file in bundled_tasks().items()
    }
    return Output(
        {"tasks": [{"name": name, "description": text} for name, text in about.items()]},
        [line(f"{name:13}{text}") for name, text in about.items()],
        next=[to("check one", "check", "support")],
    )
