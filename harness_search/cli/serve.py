"""Offer the workflow as an OpenAI-compatible chat endpoint."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from harness_search.cli import flags

if TYPE_CHECKING:
    from harness_search.cli.output import Output
    from harness_search.deploy.source import HarnessSource
    from harness_search.runs.solver import Solver

LIMITS = {
    "max_bytes": "in a request; default 1,000,000",
    "max_per_minute": "requests; default 6,000",
    "max_concurrent": "requests in flight; default 256",
}


def configure(parser: ArgumentParser) -> None:
    flags.add_deployment(parser)
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs HARNESS_SEARCH_TOKEN")
    add("--port", type=int, default=8000, metavar="N", help="default 8000; 0 takes a free one")
    for name, text in LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=int, metavar="N", help=text)
    add("--max-request-usd", type=float, metavar="USD", help="where a case is stopped; default 5")
    add("--accept-metadata", action="store_true", help="a request's metadata becomes case.data")
    add = parser.add_argument_group("registry").add_argument
    add("--registry", metavar="FILE", help="serve its live version, in place of --harness")
    add("--scope", help="whose live version; default: core")
    add("--log", action="store_true", help="store served cases in it, and take feedback on them")


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output
    from harness_search.deploy.guard import ServerLimits, token_for

    names = (*LIMITS, "max_request_usd")
    given = {name: value for name in names if (value := getattr(args, name)) is not None}
    token, limits, task = token_for(args.host), ServerLimits(**given), flags.task_of(args)
    from harness_search.deploy.server import app_for, listen, solver_for, web_server

    solver = solver_for(task, **flags.models_of(args))
    app = app_for(solver, _source(solver, args), token, limits, args.accept_metadata)
    with listen(args.host, args.port) as listener, suppress(KeyboardInterrupt):
        host = f"[{args.host}]" if ":" in args.host else args.host
        address = f"http://{host}:{listener.getsockname()[1]}/v1"
        print(f"Serving {task.name} at {address}; Ctrl-C stops it.", file=sys.stderr, flush=True)
        web_server(app).run([listener])
    return Output({"spent_usd": solver.ledger.spent_usd}, [])


def _source(solver: "Solver", args: Namespace) -> "HarnessSource":
    from harness_search.common.errors import BadInput
    from harness_search.deploy.source import Fixed, ServedVersion

    if args.harness if args.registry else args.scope or args.log:
        raise BadInput("--scope and --log go with --registry, and --harness goes without it")
    harness, threshold = solver.prepare(args.harness, args.threshold)
    if not args.registry:
        return Fixed(ServedVersion(harness, harness.hash, threshold))
    from harness_search.deploy.registry.source import RegistrySource

    source = RegistrySource(args.registry, args.scope or "core", log=args.log, threshold=threshold)
    source.require_same(solver.task, solver.model)
    return source
