"""The folder in which a person or a coding agent makes an edit. It holds train cases only."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from itertools import count, islice
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import yaml
from pydantic import ValidationError

from harness_search.common.data import Data, digest, plain
from harness_search.common.errors import BadInput, describe
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness import folder as harness_folder
from harness_search.harness.difference import operations_between
from harness_search.harness.edit import Edit, FailureClass, Operation, apply_operations
from harness_search.harness.schema import Harness
from harness_search.search.proposers import overview, views
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.external.json_files import read_link, write_link

FORM, REJECTED, OWN = "edit.yaml", "REJECTED.md", ".search"
POINTER = "external-folder"
"""A file in the run's folder, with the path of its workspace."""
TEACHER_TRACES = 200
BLANK_FORM = """\
# Put a text in "quotes" if it holds a colon or a #.
summary:        # the change, in a few words
failure_class:  # tool_use, instruction_following, knowledge, long_context or planning
prediction:     # which failures should go away, and why
no_more_edits: false  # true ends the search, after this edit if there is one
"""


class Form(Data):
    """What the author writes in `edit.yaml`."""

    summary: str | None = None
    failure_class: FailureClass | None = None
    prediction: str | None = None
    operations: tuple[Operation, ...] = ()
    """They are applied after the changes to the harness's files."""
    no_more_edits: bool = False


class EditWorkspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.own = self.folder / OWN

    @classmethod
    def of(cls, run_folder: Path) -> Self:
        """The one that the run has used, or else its default."""
        pointer = run_folder / POINTER
        return cls(read_link(pointer, run_folder) if pointer.exists() else run_folder / "external")

    @property
    def has_moved(self) -> bool:
        """It or its run has been moved, or the run deleted."""
        return not (self.run_folder / POINTER).exists()

    @property
    def run_folder(self) -> Path:
        try:
            return read_link(self.own / "run", self.folder)
        except OSError as error:
            raise BadInput(f"{self.folder} is not the workspace of a search") from error

    def claim(self, run_folder: Path) -> None:
        """Raises BadInput rather than write over what is not this run's."""
        try:
            if self.own.exists() and self.run_folder != run_folder and not self.has_moved:
                raise BadInput(f"{self.folder} belongs to another run; name another --proposer-dir")
            if not self.own.exists() and self.folder.exists() and any(self.folder.iterdir()):
                raise BadInput(f"{self.folder} is not empty; name a new folder as --proposer-dir")
            self.own.mkdir(parents=True, exist_ok=True)
            write_link(self.own / "run", run_folder, self.folder)
            write_link(run_folder / POINTER, self.folder, run_folder)
            run = f"{shlex.quote(sys.executable)} -P -m harness_search.cli try"
            self._write("try", f'#!/bin/sh\nexec {run} "$(dirname "$0")" "$@"\n')
            (self.folder / "try").chmod(0o755)
        except OSError as error:
            raise BadInput(f"cannot write to {self.folder}: {describe(error)}") from error

    def lay_out(self, brief: Brief) -> None:
        """Write the folder for a new edit. The author's last harness and form go to `drafts/`."""
        draft = next(d for n in count(1) if not (d := self.folder / f"drafts/{n}").exists())
        for name in ("harness", FORM, REJECTED):
            if (self.folder / name).exists():
                draft.mkdir(parents=True, exist_ok=True)
                (self.folder / name).rename(draft / name)
        for name in ("failures", "teacher", "memory"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        self.restore(brief.harness)
        secrets = secrets_in_environment()
        for name, text in _documents(brief):
            self._write(name, redact(text, secrets).rstrip("\n") + "\n")

    def restore(self, base: Harness) -> None:
        """Write the harness and the form afresh, each only if it is missing."""
        if not (self.folder / "harness").exists():
            base.save(self.folder / "harness")
            for kind in harness_folder.CODE:
                (self.folder / "harness" / kind).mkdir(exist_ok=True)
        if not (self.folder / FORM).exists():
            self._write(FORM, BLANK_FORM)

    def ends_without_edit(self, base: Harness, *, done: bool = False) -> bool:
        """The author has no more edits, by the form or by `done`, and hands in no last one."""
        form = self.form()
        if form.summary or not (done or form.no_more_edits):
            return False
        if self.operations(base):
            raise BadInput(
                f"harness/ has changes that would be lost; fill in {FORM} to hand them in, or "
                "delete harness/ to drop them"
            )
        return True

    def form(self) -> Form:
        try:
            return Form.model_validate(harness_folder.read_yaml(self.folder / FORM) or {})
        except ValidationError as error:
            raise BadInput(f"fix {FORM}: {describe(error)}") from error

    def operations(self, base: Harness) -> tuple[Operation, ...]:
        changes = operations_between(base, Harness.load(self.folder / "harness"))
        return changes + self.form().operations

    def harness(self, base: Harness) -> Harness:
        return apply_operations(base, self.operations(base))

    def edit(self, base: Harness) -> Edit:
        form, operations = self.form(), self.operations(base)
        if not operations:
            raise BadInput("nothing in harness/ has changed; change it, or run `./try done`")
        words = form.model_dump(include={"summary", "failure_class", "prediction"})
        if blank := [name for name, text in words.items() if not (text or "").strip()]:
            raise BadInput(f"fill in {' and '.join(blank)} in {FORM}")
        return Edit(**words, operations=operations)

    def say_no_more(self) -> None:
        form = harness_folder.read_yaml(self.folder / FORM)
        form = (form if isinstance(form, dict) else {}) | {"no_more_edits": True}
        self._write(FORM, yaml.safe_dump(form, sort_keys=False, allow_unicode=True))

    def show_rejection(self, reason: str | None) -> None:
        if reason is None:
            (self.folder / REJECTED).unlink(missing_ok=True)
        else:
            self._write(REJECTED, f"Rejected: {reason}\n\nYour files are as you left them.\n")

    def _write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8", errors="backslashreplace")


def _documents(brief: Brief) -> Iterator[tuple[str, str]]:
    brief = replace(brief, teacher=dict(islice(brief.teacher.items(), TEACHER_TRACES)))
    results = overview.train_results(brief)
    sections = overview.task_sections(brief) | overview.edit_sections(brief, results)
    yield "README.md", files(__package__).joinpath("instructions.md").read_text(encoding="utf-8")
    yield "guide.md", views.guide()
    yield "brief.md", f"# Edit {len(brief.attempts) + 1}\n\n{overview.in_full(sections)}"
    yield "tools.json", _json(list(views.tools(brief).values()))
    yield "train_cases.jsonl", views.train_cases(brief)
    yield "edit.schema.json", _json(Form.model_json_schema())
    yield "harness.schema.json", _json(Harness.model_json_schema())
    failed = (rollout for rollout in results.rollouts.values() if not rollout.passed)
    for rollout in (*overview.shown_rollouts(brief), *failed):
        name = _file_name(rollout.case) + (f".{rollout.trial}" if rollout.trial else "")
        text = views.trajectory(rollout, brief.train[rollout.case])
        yield f"failures/{name}.md", views.fenced(text)
    for case, trace in brief.teacher.items():
        yield f"teacher/{_file_name(case)}.md", views.fenced(views.example(trace))
    for name, remembered in views.memory(brief, results).items():
        yield f"memory/{name}.md", remembered.in_full()


def _file_name(case: str) -> str:
    name = quote(case, safe="", errors="replace")
    return name if len(name) <= 100 else f"{name[:90]}-{digest(case)[:8]}"


def _json(value: Any) -> str:
    return json.dumps(plain(value), indent=1, ensure_ascii=False)
