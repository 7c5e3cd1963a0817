"""Try tools, code or an edit in the workspace of --proposer external."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import chdir, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from harness_search.cli.output import Output
    from harness_search.search.proposers.external.edit_request import Invocation
    from harness_search.search.proposers.external.try_requests import TryRequest
    from harness_search.search.proposers.external.workspace import EditWorkspace

USAGE = {
    "call": "call CASE TOOL ['{\"argument\": 1}'] [TOOL ...]",
    "script": "script CASE FILE",
    "model": "model CASE ['A REQUEST OF YOUR OWN' ...]",
    "requests": "requests CASE ['A REQUEST OF YOUR OWN' ...]",
    "check": "check",
    "submit": "submit",
    "done": "done",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("workspace", metavar="WORKSPACE", help="its ./try fills this in")
    parser.add_argument("action", choices=USAGE, help="; ".join(USAGE.values()))
    parser.add_argument("words", nargs="*", metavar="WORD")


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output, line
    from harness_search.common.errors import BadInput
    from harness_search.search.proposers.external.workspace import EditWorkspace

    workspace, request = EditWorkspace(Path(args.workspace)), _parse(args.action, args.words)
    if workspace.has_moved:
        raise BadInput(
            "this folder or its run has moved; repeat the search's command with their new places "
            "as --proposer-dir and --run-dir"
        )
    text = _answer(request, workspace, done=args.action == "done")
    return Output({"ok": True, "text": text}, [line(text.expandtabs())])


def _answer(request: "TryRequest", workspace: "EditWorkspace", *, done: bool = False) -> str:
    from harness_search.common.errors import BadInput
    from harness_search.search.proposers.external.edit_request import EditRequest
    from harness_search.search.proposers.external.try_requests import Mailbox, answer_request

    asked, mailbox = EditRequest.load(workspace.run_folder), Mailbox(workspace)
    if asked is None or (asked.answered and request.action in ("model", "submit")):
        raise BadInput("the search is not asking for an edit: it is at work, or has ended")
    workspace.restore(asked.harness)
    ends_without_edit = request.action == "submit" and workspace.ends_without_edit(
        asked.harness, done=done
    )
    if done:
        workspace.say_no_more()
    origin = asked.invocation
    if mailbox.has_listener() and (origin is None or request.action in ("model", "submit")):
        return mailbox.send(request)
    resume = "Submitted, and your part is done. The search takes it up when it is resumed."
    if ends_without_edit:
        return resume
    if origin is None or (request.action == "model" and "model" not in origin.flags):
        raise BadInput("this search was started from Python; resume it with External(wait=True)")
    with chdir(origin.folder):
        if request.action == "model":
            return _with_resumed_search(request, workspace, origin)
        text = answer_request(
            request, asked.brief(flags.task_of(Namespace(**origin.flags))), workspace
        )
    return f"{text} {resume}" if request.action == "submit" else text


def _with_resumed_search(
    request: "TryRequest", workspace: "EditWorkspace", origin: "Invocation"
) -> str:
    """Replaying the run is free, and puts the try under its limits."""
    from harness_search.api import optimize
    from harness_search.search.proposers.external import External, WaitingForEdit
    from harness_search.search.proposers.external.try_requests import answer_request

    args, texts = Namespace(**origin.flags), list[str]()
    external = External(
        workspace.folder,
        instead=lambda brief: texts.append(answer_request(request, brief, workspace)),
    )
    keywords = flags.keywords_of(args)
    keywords.update(proposer=external, run_dir=workspace.run_folder)
    with suppress(WaitingForEdit):
        optimize(flags.task_of(args), **keywords)
    return "".join(texts) or "The search has reached its limits, and asks for no more edits."


def _parse(action: str, words: list[str]) -> "TryRequest":
    from harness_search.common.errors import BadInput, describe
    from harness_search.search.proposers.external.try_requests import TryRequest

    try:
        match action, words:
            case "call", [cases, first, *rest]:
                steps = [{"tool": first}]
                for word in rest:
                    if word.lstrip().startswith("{"):
                        steps[-1]["arguments"] = json.loads(word)
                    else:
                        steps.append({"tool": word})
                return TryRequest.model_validate({"action": action, "cases": cases, "steps": steps})
            case "script", [cases, file]:
                source = sys.stdin.read() if file == "-" else Path(file).read_text("utf-8")
                return TryRequest(action="script", cases=cases, source=source)
            case "model" | "requests", [cases, *own]:
                shows = action == "requests"
                return TryRequest(
                    action="model", cases=cases, inputs=tuple(own), shows_requests=shows
                )
            case "check" | "submit" | "done", []:
                return TryRequest(action="check" if action == "check" else "submit")
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"{describe(error)}; write ./try {USAGE[action]}") from error
    raise BadInput(f"write ./try {USAGE[action]}")
