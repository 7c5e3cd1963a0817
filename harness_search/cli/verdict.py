"""The verdict that ends a search or a comparison, and the commands that fit it."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from rich.console import RenderableType

from harness_search.cli.next_command import MODEL_FLAGS, Next, model_named, repeated, short, to
from harness_search.cli.output import line
from harness_search.reports import report, words
from harness_search.reports.advice import advise
from harness_search.runs.results import SearchResult
from harness_search.task.task import Task

_NOT_FLAGS = ("verb", "json", "task")


class Verdict:
    """As `report` gives it, so that the two cannot differ."""

    def __init__(self, run_dir: Path) -> None:
        self._report = report(run_dir)
        (self._decision,) = self._report.decisions

    def lines(self) -> Iterator[RenderableType]:
        decision = self._decision
        colour = "green" if advise(decision)[0] == "serve" else "yellow"
        yield line(f"\nVerdict: {words.headline(self._report)}", f"bold {colour}")
        yield line(words.reason(decision, self._report.margin))
        if unwanted := words.unwanted(decision):
            yield line(unwanted, "bold red")
        yield from (line(text, "yellow") for text in words.doubts(decision))

    def edit_lines(self) -> Iterator[RenderableType]:
        for edit in self._decision.edits:
            if edit.kept and not edit.is_replaced:
                yield line(f"Kept edit {edit.number}: {edit.summary}{words.replacement(edit)}")

    def next(self, result: SearchResult, task: Task, args: Namespace) -> Iterator[Next]:
        is_proxied = bool(result.by_kind or task.has_program)
        flags = [*repeated(args, *MODEL_FLAGS), "--harness", short(result.best_dir)]
        remedy, folder = advise(self._decision)[0], short(result.run_dir)
        if remedy == "serve" and is_proxied:
            flags += ["--fallback", args.baseline]
            yield to("serve your agent with the best harness", "proxy", *flags)
        elif remedy in ("baseline", "judge"):
            model = {remedy: args.baseline or model_named("frontier", task.folder)}
            yield _again("learn whether to switch", args, run_dir=folder, **model)
        elif remedy == "more cases":
            added = "recorded more" if result.by_kind else "added cases"
            purpose = f"search again, once you have {added}"
            if args.limit:  # added cases would go unused
                purpose = "search again, with all the cases"
            yield _again(purpose, args, run_dir=_beside(folder), limit=None)
        is_worth_trying = remedy == "serve" or (remedy == "baseline" and result.improved)
        if is_worth_trying and not (is_proxied or task.uses_case_data):
            flags += repeated(args, "instructions", "option", "agent")
            purpose = "use the best harness; its tools really run"
            yield to(purpose, "run", args.task, "REQUEST", *flags)


def _again(purpose: str, args: Namespace, **changes: object) -> Next:
    changed = Namespace(**vars(args) | changes)
    if not isinstance(changed.proposer, str | None):
        changed.proposer = "external"
    names = (name for name in vars(changed) if name not in _NOT_FLAGS)
    return to(purpose, "search", args.task, *repeated(changed, *names))


def _beside(folder: Path) -> Path:
    """A folder for a new run, as one with other cases cannot resume."""
    folder = folder.resolve()
    names = (folder.with_name(f"{folder.name}-{number}") for number in count(2))
    return short(next(name for name in names if not name.exists()))
