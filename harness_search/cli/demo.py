"""Search a bundled support workflow with a small model on this CPU. It needs no key."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from harness_search.cli import search
from harness_search.cli.next_command import to

if TYPE_CHECKING:
    from harness_search.cli.output import Output


def configure(parser: ArgumentParser) -> None:
    search.configure(parser, default_model="local/HuggingFaceTB/SmolLM2-360M-Instruct")


def run(args: Namespace) -> "Output":
    from harness_search.task.inputs.tasks import bundled_tasks

    args.task = bundled_tasks()["support"]
    output = search.run(args)
    return replace(output, next=[output.next[0], to("start a task of your own", "init", "mine")])
