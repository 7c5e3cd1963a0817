"""Keep versions of a harness, and adopt one only on evidence."""

import json
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from harness_search.cli.flags import add_server, option
from harness_search.cli.next_command import Next, repeated, to

if TYPE_CHECKING:
    from harness_search.cli.output import Output

FILE = "registry.sqlite"
_ACTIONS = {
    "init": "make a registry, whose first version is live in core",
    "set": "change a scope's policy, or print it",
    "grant": "give someone a role in a scope and all narrower ones",
    "propose": "propose a harness folder",
    "learn": "propose a lesson",
    "search": "search from the live version with the reported cases, and propose the result",
    "promote": "propose a version's edit in a wider scope",
    "gate": "compare a version with the live one on the held-out cases",
    "shadow": "run a version on live input, with no effect",
    "approve": "make a version live",
    "rollback": "go back to the version that was live before",
    "recheck": "measure the live version and its lessons again, if that is due",
    "reports": "list the reported failures",
    "review": "move reports to the held-out set, to train, or out",
    "lessons": "list the live lessons",
    "status": "list the versions",
    "show": "print a version's edit and evidence",
    "log": "print the audit trail",
}
_OF_A_VERSION = ("promote", "gate", "shadow", "approve", "show")
_WITHOUT_SCOPE = ("init", "gate", "shadow", "approve", "show", "status", "log")


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    add_to: dict[str, Callable[..., object]] = {}
    for name, text in _ACTIONS.items():
        action = actions.add_parser(name, help=text, description=text)
        add = add_to[name] = action.add_argument
        add("--registry", default=FILE, metavar="FILE", help=f"default: {FILE}")
        add("--user", metavar="NAME", help="who is acting; default: your login name")
        add("--json", action="store_true", default=SUPPRESS, help="print one JSON object")
        if name in _OF_A_VERSION:
            add("version", type=version, metavar="VERSION")
        if name not in _WITHOUT_SCOPE:
            add("--scope", default="core", help="core (default) or TENANT[/STACK[/PROJECT[/USER]]]")
        if name in ("search", "gate", "recheck"):
            add("--budget-usd", type=float, metavar="USD", help="for each run; default 20")
            add("--workers", type=int, metavar="N", help="rollouts at once")
        if name in ("init", "set"):
            add("--model", required=name == "init", help="the model that versions are gated on")
            add_server(add)
            add("--instructions", metavar="TEXT", help="as for a bare cases file")
            add("--option", type=option, action="append", metavar="NAME=VALUE")
    add_to["init"]("task", metavar="TASK", help="the task that versions are gated on")
    add_to["init"](
        "--harness", metavar="PATH", help="the first version; default: the empty harness"
    )
    add_to["set"]("settings", nargs="*", type=option, metavar="NAME=VALUE", help="margin=0.05")
    add_to["set"]("--task", help="the task that versions are gated on")
    add_to["grant"]("name", metavar="NAME")
    add_to["grant"]("role", choices=["proposer", "operator", "owner", "none"])
    add_to["propose"]("harness", metavar="PATH")
    add_to["propose"]("--summary", metavar="TEXT", help="the change, in a few words")
    add_to["learn"]("name", metavar="NAME")
    add_to["learn"]("--cue", required=True, action="append", metavar="WORD", help="may be repeated")
    add_to["learn"]("--action", required=True, dest="text", help="what the model is then told")
    add_to["search"]("--meta-model", metavar="MODEL", help="proposes edits; default: the miner")
    add_to["search"]("--max-rollouts", type=int, metavar="N", help="a hard limit")
    add_to["search"]("--seed", type=int, metavar="N", help="the search's seed; default 0")
    add_to["shadow"]("--off", action="store_true", help="end it")
    add_to["recheck"]("--force", action="store_true", help="even if nothing has changed")
    add_to["review"]("split", choices=["test", "train", "drop"])
    add_to["review"]("reports", nargs="+", type=int, metavar="REPORT")
    add_to["review"](
        "--expected", type=_answer, metavar="ANSWER", help="the right one: text or JSON"
    )
    add_to["show"]("--save", metavar="PATH", help="also write its harness folder")


def run(args: Namespace) -> "Output":
    from harness_search.cli.registry_actions import carry_out

    output = carry_out(args)
    return replace(output, next=output.next or [_next(args, output.data.get("version"))])


def same_registry(args: Namespace) -> list[str]:
    return [*repeated(args, "user"), *(repeated(args, "registry") if args.registry != FILE else ())]


def _next(args: Namespace, proposed: object) -> Next:
    same = same_registry(args)
    if args.action in ("propose", "learn", "search", "promote") and proposed:
        return to("compare it with the live version", "registry", "gate", f"v{proposed}", *same)
    if args.action in ("init", "review"):
        scope = repeated(args, "scope")
        return to("search for a better version", "registry", "search", *scope, *same)
    if args.action == "status":
        return to("see who changed what", "registry", "log", *same)
    return to("list the versions", "registry", "status", *same)


def version(text: str) -> int:
    return int(text.removeprefix("v"))


def _answer(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
