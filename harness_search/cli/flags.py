"""Flags that verbs share. Their names are the keyword arguments of the Python functions."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness_search.task.task import Task

_NOT_KEYWORDS = {"verb", "json", "task", "instructions", "case_seed", "agent", "option"}
_NOT_KEYWORDS |= {"proposer_dir", "proposer_command"}  # they are fields of `External`


def add_task(parser: ArgumentParser, *, named: bool = True, measured: bool = True) -> None:
    add = parser.add_argument_group("task").add_argument
    if named:
        add("task", metavar="TASK", help="a bundled name, a Python file or folder, or a cases file")
    add("--instructions", metavar="TEXT", help="the instructions, as for a bare cases file")
    add("--option", type=option, action="append", metavar="NAME=VALUE", help="e.g. templates=3")
    add("--agent", choices=["built-in", "openhands"], help="who runs the loop; default built-in")
    if not measured:
        parser.set_defaults(case_seed=None)
        return
    add("--case-seed", type=int, metavar="N", help="generate other cases")
    add("--limit", type=int, metavar="N", help="use at most N cases (of each split, in a search)")


def add_check(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("models", "the limits are those of the planned search")
    add.add_argument("--model", help="also run three train cases, to check its server")
    add_server(add.add_argument)
    add.add_argument("--meta-model", metavar="MODEL", help="also send it one short call")
    add.add_argument("--budget-usd", type=float, metavar="USD", help="to estimate proposals")
    add.add_argument("--max-rollouts", type=int, metavar="N", help="to estimate proposals")


def add_server(add: Callable[..., object]) -> None:
    add("--base-url", metavar="URL", help="the OpenAI-compatible server of --model")
    add("--price", type=_price, metavar="IN,OUT[,CACHED]", help="dollars per million tokens")


def add_run(parser: ArgumentParser, *, model: str | None = None) -> None:
    add = parser.add_argument_group("models").add_argument
    add(
        "--model",
        required=model is None,
        default=model,
        help="a litellm name, local/<hub repo, folder or .gguf>, or an entry of models.toml",
    )
    add_server(add)
    add("--baseline", metavar="MODEL", help="a frontier model to compare with")
    add("--judge", metavar="MODEL", help="judges whether a text says the same as the expected one")
    add("--teacher", metavar="MODEL", help="answers the cases that have no `expected`")
    add = parser.add_argument_group("run").add_argument
    add("--harness", metavar="PATH", help="a harness folder; default: instructions and all tools")
    add("--trials", type=int, metavar="N", help="rollouts of each measured case; default 1")
    add("--budget-usd", type=float, metavar="USD", help="a hard limit on calls; default 20")
    add("--max-rollouts", type=int, metavar="N", help="a hard limit, the final test included")
    add("--workers", type=int, metavar="N", help="rollouts at once; default 8, or 2 if local")
    add("--executor", choices=["local", "ray"], help="ray: on the cluster at RAY_ADDRESS")
    add("--run-dir", metavar="DIR", help="the same folder resumes; default: a new one in runs/")


def add_deployment(parser: ArgumentParser, *, exported: bool = False) -> None:
    """For the verbs that put a harness to work."""
    add_task(parser, measured=False)
    add = parser.add_argument_group("harness and models").add_argument
    add("--harness", metavar="PATH", help="a harness folder; default: instructions and all tools")
    add("--model", required=not exported, help="as in eval")
    add_server(add)
    add("--fallback", metavar="MODEL", help="a larger model, for the cases that look unreliable")
    add("--threshold", type=float, metavar="0..1", help="default: what eval --fallback fitted")
    if not exported:
        add(
            "--budget-usd",
            type=float,
            metavar="USD",
            help="a hard limit; default 20, none for serve",
        )


def models_of(args: Namespace) -> dict[str, Any]:
    """The keywords of a `Solver`."""
    names = ("model", "fallback", "base_url", "price", "budget_usd")
    return {name: getattr(args, name) for name in names}


def task_of(args: Namespace) -> "Task":
    from harness_search.task.inputs.tasks import load_task

    options = dict(args.option or ())
    given = {name: vars(args).get(name) for name in ("instructions", "case_seed", "agent")}
    return load_task(args.task, **given | options)


def keywords_of(args: Namespace) -> dict[str, Any]:
    given = vars(args).items()
    return {name: value for name, value in given if value is not None and name not in _NOT_KEYWORDS}


def _price(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError("write it as 0.15,0.60") from None


def option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("write it as NAME=VALUE")
    try:
        typed = json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        typed = value
    return name.replace("-", "_"), typed
