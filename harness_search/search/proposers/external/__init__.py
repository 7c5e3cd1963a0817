"""The proposer that is a person or any coding agent, at work in a folder."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Self

from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.common.process_group import running
from harness_search.search.critic.review import Rejected, review_authored
from harness_search.search.proposers.brief import Brief, ProposerResult, Rejection
from harness_search.search.proposers.external.edit_request import EditRequest, Invocation
from harness_search.search.proposers.external.try_requests import (
    POLL_S,
    Mailbox,
    TryRequest,
    answer_request,
)
from harness_search.search.proposers.external.workspace import REJECTED, EditWorkspace

COMMAND_RUNS = 3
"""How often the command is run for one edit, if its edits are rejected."""


class WaitingForEdit(HarnessSearchError):
    """The search has stopped until the workspace holds an edit."""


@dataclass(frozen=True)
class External:
    """Where and how edits are made for `--proposer external`."""

    folder: str | PathLike[str] | None = None
    """By default `external/` in the run's folder."""
    command: str | None = None
    """A shell command that is run in the folder for each edit."""
    wait: bool | None = None
    """Wait for an edit, rather than stop resumably. By default, on a terminal."""
    invocation: Invocation | None = None
    instead: Callable[[Brief], None] | None = None
    """Is given the brief, after which the search stops. `./try model` resumes a run so."""

    def for_task(self, task: object, agent: object) -> Self:
        """A task that is given by name or path can be loaded by `./try`."""
        if self.invocation or not isinstance(task, str | PathLike):
            return self
        flags = {"task": str(task), "option": None, "agent": None if callable(agent) else agent}
        return replace(self, invocation=Invocation(folder=str(Path.cwd()), flags=flags))


class ExternalProposer:
    def __init__(
        self,
        settings: External,
        run_folder: Path,
        report: Callable[[str], None],
    ) -> None:
        self._settings, self._report = settings, report
        self._run_folder = run_folder.resolve()
        named = settings.folder
        self._workspace = (
            EditWorkspace(Path(named)) if named else EditWorkspace.of(self._run_folder)
        )
        self._workspace.claim(self._run_folder)
        self._mailbox = Mailbox(self._workspace)
        self._problem = ""

    def propose(self, brief: Brief) -> ProposerResult:
        settings, before = self._settings, EditRequest.load(self._run_folder)
        if settings.instead:
            settings.instead(brief)
            raise WaitingForEdit("the search goes on once there is an edit")
        if before and before.no_more_edits and before.number < brief.number:
            return ProposerResult(None, exhausted=True)
        self._asked, self._problem = EditRequest.of(brief, settings.invocation), ""
        same = before and (before.number, before.harness) == (brief.number, brief.harness)
        if before and same and (self._workspace.folder / "brief.md").exists():
            self._workspace.restore(brief.harness)
            self._note(rejections=before.rejections)
            if offer := self._collect(brief):
                return offer
        else:
            self._workspace.lay_out(brief)
            self._note()
        if settings.command:
            return self._run_command(settings.command, brief)
        if settings.wait or (settings.wait is None and sys.stdin and sys.stdin.isatty()):
            return self._wait(brief)
        raise WaitingForEdit(self._status(brief))

    def _status(self, brief: Brief) -> str:
        folder, number = self._workspace.folder, len(brief.attempts) + 1
        if self._problem:
            return f"edit {number} was rejected ({self._problem}); fix it in {folder}"
        return f"waiting for edit {number}: make it as {folder / 'README.md'} says"

    def _wait(self, brief: Brief) -> ProposerResult:
        offers: list[ProposerResult] = []

        def handle(request: TryRequest) -> str:
            if request.action != "submit":
                return answer_request(request, brief, self._workspace)
            if not (offer := self._collect(brief, submitted=True)):
                raise BadInput(f"rejected: {self._problem}")
            offers.append(offer)
            return "Accepted. The search goes on."

        with self._mailbox.listening():
            self._report(f"The search is {self._status(brief)}")
            while not offers:
                time.sleep(POLL_S)
                self._mailbox.serve(handle)
        return offers[0]

    def _run_command(self, command: str, brief: Brief) -> ProposerResult:
        rejected = False  # a script that ends on `./try submit` ends with its status

        def handle(request: TryRequest) -> str:
            nonlocal rejected
            if request.action != "submit":
                return answer_request(request, brief, self._workspace)
            rejected = True
            verdict, rejected = answer_request(request, brief, self._workspace), False
            return f"{verdict} The search goes on when you exit."

        shell, folder = ["/bin/sh", "-c", command], self._workspace.folder
        for _ in range(COMMAND_RUNS):
            rejected = False
            with self._mailbox.listening(), running(shell, cwd=folder) as author:
                while author.poll() is None:
                    time.sleep(POLL_S)
                    self._mailbox.serve(handle)
            if author.returncode and not rejected:
                raise BadInput(
                    f"--proposer-command ended with status {author.returncode}; fix it, and mind "
                    f"that it runs in {self._workspace.folder}"
                )
            if offer := self._collect(brief, submitted=True):
                return offer
            self._report(f"Rejected: {self._problem}")
        raise WaitingForEdit(
            f"--proposer-command gave no valid edit in {COMMAND_RUNS} runs ({self._problem}); "
            f"have it read README.md and {REJECTED} in {self._workspace.folder}"
        )

    def _collect(self, brief: Brief, *, submitted: bool = False) -> ProposerResult | None:
        """The author's answer. Unless it was `submitted`, a blank form is work in progress."""
        edit = None
        try:
            form = self._workspace.form()
            if not self._workspace.ends_without_edit(brief.harness):
                if not (form.summary or submitted):
                    return None
                edit = self._workspace.edit(brief.harness)
                edit = review_authored(edit, brief)
        except (BadInput, Rejected) as reason:
            self._problem = str(reason)
            self._workspace.show_rejection(self._problem)
            earlier = self._asked.rejections
            if edit and (rejection := Rejection(edit, self._problem)) not in earlier:
                self._note(rejections=(*earlier, rejection))
            return None
        self._workspace.show_rejection(None)
        self._note(answered=True, no_more_edits=form.no_more_edits)
        return ProposerResult(edit, exhausted=edit is None, rejections=self._asked.rejections)

    def _note(self, **changes: object) -> None:
        self._asked = self._asked.model_copy(update=changes)
        self._asked.save(self._run_folder)
