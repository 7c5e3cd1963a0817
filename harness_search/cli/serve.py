"""Offer the workflow as an OpenAI-compatible chat endpoint."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from harness_search.cli import flags
from harness_search.cli.next_command import DEPLOYMENT_FLAGS, repeated, to

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from harness_search.cli.output import Output
    from harness_search.deploy.guard import ServerLimits
    from harness_search.deploy.registry.source import RegistrySource
    from harness_search.deploy.source import HarnessSource
    from harness_search.harness.schema import Harness
    from harness_search.runs.solver import LiveModels, Solver

_LIMITS = {
    "max_bytes": "in a request",
    "max_per_minute": "requests",
    "max_concurrent": "requests in flight",
}


def configure(parser: ArgumentParser) -> None:
    flags.add_deployment(parser)
    add = add_listener(parser, max_bytes=1_000_000, max_per_minute=6000, max_concurrent=256)
    add("--accept-metadata", action="store_true", help="a request's metadata becomes case.data")
    add = add_registry(parser)
    add("--log", action="store_true", help="store served cases in it, and take feedback on them")


def add_listener(parser: ArgumentParser, **limits: int) -> Callable[..., object]:
    add = parser.add_argument_group("server").add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs HARNESS_SEARCH_TOKEN")
    add("--port", type=int, default=8000, metavar="N", help="default 8000; 0 takes a free one")
    for name, default in limits.items():
        text = f"{_LIMITS[name]}; default {default:,}"
        add(f"--{name.replace('_', '-')}", type=int, default=default, metavar="N", help=text)
    text = "where a request is stopped; default 5"
    add("--max-request-usd", type=float, default=5.0, metavar="USD", help=text)
    return add


def add_registry(parser: ArgumentParser) -> Callable[..., object]:
    add = parser.add_argument_group("registry").add_argument
    add("--registry", metavar="FILE", help="serve its live version, in place of --harness")
    add("--scope", help="whose live version; default: core")
    return add


def run(args: Namespace) -> "Output":
    from harness_search.cli.output import Output

    (token, limits), task = guard_of(args), flags.task_of(args)
    from harness_search.deploy.server import app_for, solver_for

    solver = solver_for(task, **flags.models_of(args))
    harness, threshold = solver.prepare(None if args.registry else args.harness, args.threshold)
    source = _source(solver, harness, threshold, args)
    serve(app_for(solver, source, token, limits, args.accept_metadata), task.name, threshold, args)
    if args.registry:
        words = repeated(args, "registry", "scope")
        then = to("list the reported failures", "registry", "reports", *words)
    else:
        words = repeated(args, *DEPLOYMENT_FLAGS)
        then = to("make it a project of its own", "export", args.task, *words, "--out", "agent")
    return Output({"spent_usd": solver.ledger.spent_usd}, [], next=[then])


def guard_of(args: Namespace) -> tuple[str | None, "ServerLimits"]:
    from harness_search.deploy.guard import ServerLimits, token_for

    given = {name: getattr(args, name) for name in (*_LIMITS, "max_request_usd")}
    return token_for(args.host), ServerLimits(**given)


def serve(app: "Starlette", name: str, threshold: float, args: Namespace) -> None:
    from harness_search.deploy.web import listen, web_server

    with listen(args.host, args.port) as listener, suppress(KeyboardInterrupt):
        host = f"[{args.host}]" if ":" in args.host else args.host
        address = f"http://{host}:{listener.getsockname()[1]}/v1"
        if args.fallback:
            print(_when_it_takes_over(args.fallback, threshold), file=sys.stderr)
        print(f"Serving {name} at {address}; Ctrl-C stops it.", file=sys.stderr, flush=True)
        web_server(app).run([listener])


def _when_it_takes_over(fallback: str, threshold: float) -> str:
    unsure = f"has a confidence of {threshold:.2g} or less, " if threshold else ""
    return f"{fallback} takes over when the small model {unsure}gives no answer or is down."


def registry_of(args: Namespace, threshold: float, models: "LiveModels") -> "RegistrySource | None":
    from harness_search.common.errors import BadInput

    if args.harness if args.registry else args.scope or args.log:
        raise BadInput("--scope and --log go with --registry, and --harness goes without it")
    if not args.registry:
        return None
    from harness_search.deploy.registry.source import RegistrySource

    scope = args.scope or "core"
    return RegistrySource(args.registry, scope, log=args.log, threshold=threshold, fit=models.fit)


def _source(
    solver: "Solver", harness: "Harness", threshold: float, args: Namespace
) -> "HarnessSource":
    from harness_search.deploy.source import Fixed, ServedVersion

    if source := registry_of(args, threshold, solver):
        source.require_same(solver.task, solver.model)
        return source
    return Fixed(ServedVersion(harness, harness.hash, threshold))
