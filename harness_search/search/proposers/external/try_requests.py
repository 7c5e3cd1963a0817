"""What `./try` asks for, and the mailbox through which a running search does it."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from harness_search.common.data import Data
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.search.critic import Rejected, review_authored, size
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.external.workspace import Workspace
from harness_search.search.proposers.interruptible import interruptible
from harness_search.search.proposers.tries import Step, Tries

POLL_S = 0.1


class Order(Data):
    action: Literal["call", "script", "model", "check", "submit"]
    cases: str = ""
    steps: tuple[Step, ...] = ()
    source: str = ""


def carry_out(order: Order, brief: Brief, workspace: Workspace) -> str:
    """To submit is, here, to check. Raises BadInput."""
    if order.action == "submit" and (form := workspace.form()).no_more_edits and not form.summary:
        workspace.require_unchanged(brief.harness)
        return "There are no more edits."
    if order.action in ("check", "submit"):
        workspace.show_rejection(None)  # the author is about to hear the present verdict
        try:
            edit = review_authored(workspace.edit(brief.harness), brief)
        except Rejected as reason:
            raise BadInput(f"rejected: {reason}") from reason
        operations = ", ".join(operation.op for operation in edit.operations)
        used = f"{size(edit, brief):,} of {brief.max_edit_chars:,} characters"
        return f"The edit passes: {operations}; {used}."
    tries = Tries(brief, workspace.harness(brief.harness))
    if order.action == "call":
        return interruptible(lambda: tries.calls(order.cases, order.steps))
    if order.action == "script":
        return interruptible(lambda: tries.script(order.cases, order.source))
    return tries.with_model(order.cases)


class Mailbox:
    """Files in the workspace. The search holds a lock for as long as it reads them."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.own

    @contextmanager
    def listening(self) -> Iterator[None]:
        for stale in self._folder.glob("*.order"):  # nobody waits for these any more
            stale.unlink(missing_ok=True)
        with FileLock(self._folder / "listening"):
            yield

    def is_read(self) -> bool:
        try:
            with FileLock(self._folder / "listening", timeout=0):
                return False
        except Timeout:
            return True

    def serve(self, handle: Callable[[Order], str]) -> None:
        for file in sorted(self._folder.glob("*.order")):
            try:
                reply = {"text": handle(Order(**json.loads(file.read_bytes())))}
            except BadInput as error:
                reply = {"error": str(error)}
            write_whole(file.with_suffix(".reply"), reply)
            file.unlink(missing_ok=True)

    def send(self, order: Order) -> str:
        file = self._folder / f"{uuid.uuid4().hex}.order"
        answer = file.with_suffix(".reply")
        try:
            write_whole(file, order.model_dump())
            while self.is_read() and not answer.exists():
                time.sleep(POLL_S)
            if not answer.exists():
                raise HarnessSearchError("the search stopped before it answered; see its output")
            reply: dict[str, str] = json.loads(answer.read_bytes())
        finally:
            file.unlink(missing_ok=True)
            answer.unlink(missing_ok=True)
        if "error" in reply:
            raise BadInput(reply["error"])
        return reply["text"]


def write_whole(file: Path, value: object) -> None:
    """So that a reader never sees half of it."""
    part = file.with_name(f"{file.name}.part")
    part.write_text(json.dumps(value), encoding="utf-8")
    part.replace(file)
