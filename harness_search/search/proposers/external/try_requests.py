"""What `./try` asks for, and the mailbox through which a running search does it."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from harness_search.common.data import Data
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.search.critic.review import Rejected, review_authored, size
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.external.json_files import read_json, write_json
from harness_search.search.proposers.external.workspace import EditWorkspace
from harness_search.search.proposers.overview import train_results
from harness_search.search.proposers.tries import PlannedCall, Tries

POLL_S = 0.1


class TryRequest(Data):
    action: Literal["call", "script", "model", "check", "submit"]
    cases: str = ""
    steps: tuple[PlannedCall, ...] = ()
    source: str = ""
    inputs: tuple[str, ...] = ()
    """Requests of the author's own, in place of the case's."""
    shows_requests: bool = False


def answer_request(request: TryRequest, brief: Brief, workspace: EditWorkspace) -> str:
    """What `./try` prints. A submitted edit is only checked here. Raises BadInput."""
    if request.action == "submit" and workspace.ends_without_edit(brief.harness):
        return "There are no more edits."
    if request.action in ("check", "submit"):
        workspace.show_rejection(None)  # the author is about to hear the present verdict
        try:
            edit = review_authored(workspace.edit(brief.harness), brief)
        except Rejected as reason:
            raise BadInput(f"rejected: {reason}") from reason
        operations = ", ".join(operation.op for operation in edit.operations)
        used = f"{size(edit, brief):,} of {brief.max_edit_chars:,} characters"
        return f"The edit passes: {operations}; {used}."
    tries = Tries(brief, workspace.harness(brief.harness), train_results(brief))
    if request.action == "call":
        return tries.calls(request.cases, request.steps)
    if request.action == "script":
        return tries.script(request.cases, request.source)
    if request.inputs:
        return tries.own_requests(request.cases, request.inputs, requests=request.shows_requests)
    return tries.with_model(request.cases, requests=request.shows_requests)


class Mailbox:
    """Files in the workspace. The search holds a lock for as long as it reads them."""

    def __init__(self, workspace: EditWorkspace) -> None:
        self._folder = workspace.own

    @contextmanager
    def listening(self) -> Iterator[None]:
        for stale in self._folder.glob("*.request"):  # nobody waits for these any more
            stale.unlink(missing_ok=True)
        with FileLock(self._folder / "listening"):
            yield

    def has_listener(self) -> bool:
        try:
            with FileLock(self._folder / "listening", timeout=0):
                return False
        except Timeout:
            return True

    def serve(self, handle: Callable[[TryRequest], str]) -> None:
        for file in sorted(self._folder.glob("*.request")):
            try:
                reply = {"text": handle(TryRequest(**read_json(file)))}
            except BadInput as error:
                reply = {"error": str(error)}
            write_json(file.with_suffix(".reply"), reply)
            file.unlink(missing_ok=True)

    def send(self, request: TryRequest) -> str:
        file = self._folder / f"{uuid.uuid4().hex}.request"
        answer = file.with_suffix(".reply")
        try:
            write_json(file, request.model_dump())
            while self.has_listener() and not answer.exists():
                time.sleep(POLL_S)
            if not answer.exists():
                raise HarnessSearchError("the search stopped before it answered; see its output")
            reply: dict[str, str] = read_json(answer)
        finally:
            file.unlink(missing_ok=True)
            answer.unlink(missing_ok=True)
        if "error" in reply:
            raise BadInput(reply["error"])
        return reply["text"]
