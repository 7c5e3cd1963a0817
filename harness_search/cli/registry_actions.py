"""Each action of `registry`: one call of `Registry`, and how its result is shown."""

import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.table import Table

from harness_search.cli.next_command import to
from harness_search.cli.output import Output, line
from harness_search.cli.registry import same_registry
from harness_search.common.data import Json, as_text, plain
from harness_search.common.errors import BadInput, HarnessSearchError, Interrupted, one_line
from harness_search.deploy.registry.gate import Gate
from harness_search.deploy.registry.policy import shown
from harness_search.deploy.registry.registry import Registry
from harness_search.deploy.registry.store import Version
from harness_search.harness.schema import Harness

_RUN_FLAGS = ("budget_usd", "workers", "meta_model", "max_rollouts", "seed")
_LISTS = ("locked", "guarded")
_BULKY = ("basis", "checks", "run_dir")


def carry_out(args: Namespace) -> Output:
    if args.action == "init":
        start = {"harness": args.harness, "user": args.user}
        with Registry.create(args.registry, **start, **_settings(args)) as registry:
            return _said(
                f"Made {args.registry}: v1 is live, and {registry.user} owns core.", live=1
            )
    with Registry(args.registry, args.user) as registry:
        return _change(registry, args) or _read(registry, args)


def _change(registry: Registry, args: Namespace) -> Output | None:
    match args.action:
        case "set" if settings := _settings(args):
            registry.set(args.scope, **settings)
        case "grant":
            registry.grant(args.name, None if args.role == "none" else args.role, args.scope)
            return _said(f"{args.name}'s role in {args.scope} is now: {args.role}.")
        case "propose":
            return _proposed(registry.propose(args.harness, args.scope, args.summary or ""))
        case "learn":
            return _proposed(registry.learn(args.name, args.cue, args.text, args.scope))
        case "promote":
            return _proposed(registry.promote(args.version, args.scope))
        case "search":
            with _running(args) as options:
                found = registry.search(args.scope, **options)
            return _proposed(found) if found else _said("No edit held up.", version=None)
        case "gate":
            with _running(args) as options:
                gate = registry.gate(args.version, **options)
            lines = [*_checks(gate), _verdict(registry, gate)]
            approve = to(
                "make it live", "registry", "approve", f"v{gate.version}", *same_registry(args)
            )
            then = [] if _is_live(registry, gate) else [approve]
            return Output(_gate(gate) or {}, lines, failed=not gate.passed, next=then)
        case "recheck":
            return _recheck(registry, args)
        case "shadow":
            registry.shadow(args.version, on=not args.off)
            return _said(f"v{args.version} is {'off' if args.off else 'in shadow'}.")
        case "approve":
            registry.approve(args.version)
            return _said(f"v{args.version} is live.", live=args.version)
        case "rollback":
            live = registry.rollback(args.scope)
            return _said(f"v{live.id} is live in {args.scope}.", live=live.id)
        case "review":
            registry.review(args.reports, args.split, args.scope, args.expected)
            return _said(f"Moved {len(args.reports)} reports to {args.split}.")
    return None


def _read(registry: Registry, args: Namespace) -> Output:
    match args.action:
        case "set":
            policy = shown(plain(registry.policy(args.scope)))
            return Output(policy, [line(f"{key} = {as_text(policy[key])}") for key in policy])
        case "status":
            return _listed("versions", registry.status())
        case "reports":
            return _listed("reports", plain(registry.reports(args.scope)), "at", "data", "label")
        case "lessons":
            return _listed("lessons", plain(registry.lessons(args.scope)))
        case "log":
            return _listed("events", plain(registry.log()), "id")
    return _show(registry, args)


def _show(registry: Registry, args: Namespace) -> Output:
    version, gate = registry.version(args.version), registry.evidence(args.version)
    before = registry.version(version.parent).harness if version.parent else Harness()
    diff = version.harness.diff(before)
    if args.save:
        _save(version.harness, Path(args.save))
    title = f"v{version.id} of {version.scope}, by {version.author}: {one_line(version.summary)}"
    lines = [line(title, "bold"), line(diff), *(_checks(gate) if gate else [])]
    return Output(plain(version) | {"diff": diff, "evidence": _gate(gate)}, lines)


def _save(harness: Harness, folder: Path) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        harness.save(folder)
    elif Harness.load(folder) != harness:
        raise BadInput(f"{folder} holds another harness; give --save a new folder")


def _recheck(registry: Registry, args: Namespace) -> Output:
    with _running(args) as options:
        done = registry.recheck(args.scope, force=args.force, **options)
    data = {"reasons": done.reasons, "live": _gate(done.live), "pruning": _gate(done.pruning)}
    if not done.live:
        return Output(data, [line("Nothing has changed, and no lesson has expired.")])
    lines = [
        line(f"v{done.live.version} was due ({'; '.join(done.reasons)})."),
        *_checks(done.live),
    ]
    if done.pruning:
        lines += _proposed(registry.version(done.pruning.version)).shown
        lines += [*_checks(done.pruning), _verdict(registry, done.pruning)]
    return Output(data, lines, failed=not done.live.passed)


@contextmanager
def _running(args: Namespace) -> Iterator[Json]:
    from harness_search.cli.display import watching

    with watching() as watch:
        try:
            yield _given(args, *_RUN_FLAGS) | {"on_progress": watch}
        except (HarnessSearchError, Interrupted) as stop:
            stop.run_dir = None  # there is no --run-dir here: repeating the command resumes
            raise


def _given(args: Namespace, *names: str) -> Json:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _settings(args: Namespace) -> Json:
    settings = dict(getattr(args, "settings", ()))
    for name in _LISTS:
        if isinstance(settings.get(name), str):
            settings[name] = list(filter(None, settings[name].split(",")))
    if options := dict(args.option or ()) | _given(args, "instructions"):
        settings["options"] = options
    return settings | _given(args, "task", "model", "base_url", "price")


def _said(text: str, **data: object) -> Output:
    return Output({"ok": True} | data, [line(text)])


def _proposed(version: Version) -> Output:
    summary = one_line(version.summary)
    return _said(f"Proposed v{version.id} in {version.scope}: {summary}", version=version.id)


def _gate(gate: Gate | None) -> Json | None:
    return asdict(gate) | {"passed": gate.passed} if gate else None


def _checks(gate: Gate) -> Iterator[RenderableType]:
    for check in gate.checks:
        mark, style = ("pass", "") if check.passed else ("FAIL", "red")
        yield line(f"{mark}  {check.name:<8} {check.detail}", style)


def _is_live(registry: Registry, gate: Gate) -> bool:
    return registry.live(registry.version(gate.version).scope).id == gate.version


def _verdict(registry: Registry, gate: Gate) -> RenderableType:
    if _is_live(registry, gate):
        return line(f"v{gate.version} passed, and was adopted automatically.", "bold")
    verdict = "passed, and awaits an owner's approval" if gate.passed else "failed the gate"
    return line(f"v{gate.version} {verdict}.", "bold")


def _listed(name: str, rows: Sequence[Json], *hidden: str) -> Output:
    if not rows:
        return Output({name: []}, [line(f"There are no {name}.")])
    columns = [column for column in rows[0] if column not in hidden]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(line(one_line(_cell(column, row[column]))) for column in columns))
    return Output({name: rows}, [table])


def _cell(column: str, value: object) -> str:
    if column in ("at", "expires_at") and isinstance(value, int | float):
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(value))
    if column in ("detail", "shadow") and isinstance(value, dict):
        return " ".join(f"{k}={as_text(v)}" for k, v in value.items() if k not in _BULKY)
    return "" if value is None else as_text(value)
