"""Do one case for real: tools with side effects do run."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

from harness_search.cli import flags
from harness_search.cli.next_command import DEPLOYMENT_FLAGS, repeated, to

if TYPE_CHECKING:
    from harness_search.cli.output import Output
    from harness_search.task.case import Case
    from harness_search.task.task import Task


def configure(parser: ArgumentParser) -> None:
    flags.add_deployment(parser)
    add = parser.add_argument
    # With nargs="?", Python before 3.12.7 would not find a request that follows a flag.
    add("request", metavar="REQUEST", help="its text, or - for standard input").required = False
    add("--case", metavar="ID", help="one of the task's cases, in place of REQUEST")
    add("--data", type=json.loads, metavar="JSON", help="the request's case.data, for `setup`")


def run(args: Namespace) -> "Output":
    task = flags.task_of(args)
    case = _case(task, args)
    from harness_search.cli.output import Output, line
    from harness_search.common.errors import BadInput, HarnessSearchError
    from harness_search.runs.solver import Solver, no_answer
    from harness_search.task.session import Ungraded

    solver = Solver(task, **flags.models_of(args))
    harness, threshold = solver.prepare(args.harness, args.threshold)
    try:
        done = solver.solve(harness, case, threshold)
    except Ungraded as error:
        raise BadInput(f"{error}; pass what `setup` needs as --data") from error
    except HarnessSearchError as error:
        error.spent_usd = solver.ledger.spent_usd
        raise
    if done.unfamiliar:
        print(f"warning: the request is unlike the train cases: {done.unfamiliar}", file=sys.stderr)
    if done.went_to_fallback:
        print(f"Handed over to {args.fallback} ({done.handover}).", file=sys.stderr)
    data = {name: getattr(done, name) for name in ("answer", "ending", "handover", "unfamiliar")}
    calls = [asdict(call) for call in done.calls]
    failure = no_answer(done)
    if failure:
        failure.spent_usd = solver.ledger.spent_usd
    serve = to("serve it", "serve", args.task, *repeated(args, *DEPLOYMENT_FLAGS))
    return Output(
        data | {"calls": calls, "spent_usd": solver.ledger.spent_usd},
        [] if failure else [line(done.answer)],
        error=failure,
        next=[] if task.has_program or args.case else [serve],
    )


def _case(task: "Task", args: Namespace) -> "Case":
    from harness_search.common.errors import BadInput
    from harness_search.task.case import Case

    request = sys.stdin.read() if args.request == "-" else args.request or ""
    if bool(request.strip()) == (args.case is not None):
        raise BadInput("give either a request in quotes or --case ID")
    if args.data is not None and (args.case or not isinstance(args.data, dict)):
        raise BadInput("--data is a JSON object, and goes with a request")
    if args.case is None:
        return Case("request", request, data=args.data or {})
    from harness_search.task.inputs.cases import load_cases

    cases = {case.id: case for case in load_cases(task)}
    if args.case not in cases:
        raise BadInput(f"{task.name} has no case {args.case!r}; one id is {next(iter(cases))!r}")
    return replace(cases[args.case], split=None)  # it is not judged, so it gets the whole bank
