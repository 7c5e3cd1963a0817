"""Stand between your own agent and its model, to record its requests or apply a harness."""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from harness_search.cli import flags, serve
from harness_search.cli.next_command import MODEL_FLAGS, Next, repeated, to

if TYPE_CHECKING:
    from harness_search.cli.output import Output
    from harness_search.deploy.source import HarnessSource
    from harness_search.harness.schema import Harness
    from harness_search.harness.searched_for import SearchedFor
    from harness_search.runs.solver import LiveModels


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("harness and models").add_argument
    add("--harness", metavar="PATH", help="a harness folder; default: change nothing")
    add("--model", required=True, help="as in eval; it answers whichever model a request names")
    flags.add_server(add)
    add("--fallback", metavar="MODEL", help="a larger model, for unsure steps and other requests")
    add("--threshold", type=float, metavar="0..1", help="default: what eval --fallback fitted")
    add("--budget-usd", type=float, default=math.inf, metavar="USD", help="default: none")
    add("--record", type=Path, metavar="FILE", help="append requests and replies, for search")
    serve.add_listener(parser, max_bytes=32_000_000, max_per_minute=60_000, max_concurrent=1024)
    serve.add_registry(parser)
    parser.set_defaults(log=False)


def run(args: Namespace) -> "Output":
    from harness_search.agents.loading import read_harness
    from harness_search.cli.output import Output
    from harness_search.deploy.proxy.server import app_for
    from harness_search.deploy.proxy.service import Proxy
    from harness_search.runs.solver import LiveModels
    from harness_search.runs.threshold import threshold_for

    token, limits = serve.guard_of(args)
    models = LiveModels(**flags.models_of(args))
    place = None if args.registry else args.harness
    harness = read_harness(place)
    models.fit(harness)
    threshold = threshold_for(place, harness, models.model, models.fallback, args.threshold)
    proxy = Proxy(models, *_source(models, harness, threshold, args), args.record)
    serve.serve(app_for(proxy, token, limits), models.model.name, threshold, args)
    return Output(proxy.counts.as_json(), [], next=_next(args))


def _next(args: Namespace) -> list[Next]:
    if args.harness or args.registry:  # the last step, and a harness's replies are no cases
        return []
    if args.record:
        return [to("see what was recorded", "check", args.record)]
    model = ["--model", args.fallback] if args.fallback else repeated(args, *MODEL_FLAGS)
    return [to("record logs for a search", "proxy", *model, "--record", "logs.jsonl")]


def _source(
    models: "LiveModels", harness: "Harness", threshold: float, args: Namespace
) -> tuple["HarnessSource | None", "SearchedFor | None"]:
    from harness_search.deploy.source import Fixed, ServedVersion
    from harness_search.harness.searched_for import SearchedFor

    if registry := serve.registry_of(args, threshold, models):
        return registry, registry.searched_for(models.model)
    place = args.harness
    if place is None and models.fallback is None:
        return None, None
    folder = place and (Path(place).parent if Path(place).is_file() else Path(place))
    searched_for = SearchedFor.load(folder) if folder else None
    return Fixed(ServedVersion(harness, harness.hash, threshold)), searched_for
