"""A warm worker on a cluster's node. It runs rollouts and sends their calls, but decides nothing.

A rollout stops at each call of a model. The driver's client then answers from the cache, or
reserves the money and has the worker `send` it.
"""

import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import ray

from harness_search.agents.rollout import Rollout, run_rollout
from harness_search.common.errors import BadInput, HarnessSearchError
from harness_search.harness.bank import Bank
from harness_search.harness.schema import Harness
from harness_search.models.client import ModelClient
from harness_search.models.exchange import CallFailed, Reply, Request, RequestRefused
from harness_search.models.ledger import Ledger
from harness_search.models.model import Model
from harness_search.runs.journal import Journal
from harness_search.runs.ray.task_bundle import TaskBundle
from harness_search.task.case import Case
from harness_search.task.session import Ungraded

PACKAGE = "harness-search"
_OWN_ERRORS = (HarnessSearchError, CallFailed, RequestRefused, Ungraded)


@dataclass(frozen=True)
class ModelCall:
    """The arguments of `ModelClient.ask`."""

    model: Model
    request: Request
    options: dict[str, Any]


@dataclass(frozen=True)
class StoredBank:
    """A bank in Ray's object store. A worker fetches it once, and not with every rollout."""

    hash: str
    reference: Any


class Raised:
    """One of our errors as a value, so that it arrives with its own type and message."""

    def __init__(self, error: BaseException) -> None:
        self._kind, self._args, self._fields = type(error), error.args, vars(error)

    def error(self) -> BaseException:
        error = self._kind.__new__(self._kind, *self._args)
        vars(error).update(self._fields)
        return error


def value_of[T](outcome: T | Raised) -> T:
    if isinstance(outcome, Raised):
        raise outcome.error()
    return outcome


type _Outcome = ModelCall | Rollout | BaseException


class _Relay(ModelClient):
    """Stands in for the driver's client during one rollout."""

    def __init__(self) -> None:
        self.halt = threading.Event()  # never set: the driver stops a run by ending its workers
        self._outcomes: queue.SimpleQueue[tuple[_Outcome, Future[Reply | Raised]]] = (
            queue.SimpleQueue()
        )

    def ask(self, model: Model, request: Request, **options: Any) -> Reply:
        return value_of(self.tell(ModelCall(model, request, options)).result())

    def tell(self, outcome: _Outcome) -> Future[Reply | Raised]:
        answer: Future[Reply | Raised] = Future()
        self._outcomes.put((outcome, answer))
        return answer

    def wait(self) -> _Outcome:
        outcome, self.answer = self._outcomes.get()
        return outcome


class Worker:
    def start(self, bundle: TaskBundle, driver_version: str) -> Raised | None:
        self._relays: dict[int, _Relay] = {}
        self._banks: dict[str, Bank] = {}
        self._fetching = threading.Lock()
        self._client = ModelClient(Ledger(Journal(None).__enter__()))  # for its endpoints alone
        try:
            if version(PACKAGE) != driver_version:
                raise BadInput(f"it has {PACKAGE} {version(PACKAGE)}; install {driver_version}")
            self._task = bundle.open()
            _ = self._task.specs  # a missing sandbox or MCP server shows now
        except HarnessSearchError as error:
            return Raised(error)
        return None

    def begin(
        self,
        number: int,
        harness: Harness,
        bank: StoredBank | None,
        case: Case,
        trial: int,
        model: Model,
        role: str,
    ) -> ModelCall | Rollout | Raised:
        """Start a rollout, and run it to its first call of a model."""
        harness = harness.model_copy(update={"bank": bank and self._fetched(bank)})
        relay = self._relays[number] = _Relay()

        def run() -> None:
            try:
                task = self._task
                relay.tell(
                    run_rollout(task, harness, case, trial, client=relay, model=model, role=role)
                )
            except BaseException as error:
                relay.tell(error)

        threading.Thread(target=run, daemon=True).start()
        return self._next(number)

    def resume(self, number: int, answer: Reply | Raised) -> ModelCall | Rollout | Raised:
        """Answer a rollout's call, and run it to the next one or to its end."""
        self._relays[number].answer.set_result(answer)
        return self._next(number)

    def send(self, model: Model, request: Request, billing_is_known: bool) -> Reply | Raised:
        """`billing_is_known` says that it has answered some node, which explains some errors."""
        try:
            endpoint = self._client.admit(model)
            endpoint.billing_is_known |= billing_is_known
            return endpoint.send(request)
        except _OWN_ERRORS as error:
            return Raised(error)

    def _fetched(self, bank: StoredBank) -> Bank:
        with self._fetching:
            if bank.hash not in self._banks:
                self._banks[bank.hash] = ray.get(bank.reference)
            return self._banks[bank.hash]

    def _next(self, number: int) -> ModelCall | Rollout | Raised:
        outcome = self._relays[number].wait()
        if not isinstance(outcome, ModelCall):
            del self._relays[number]
        if isinstance(outcome, _OWN_ERRORS):
            return Raised(outcome)
        if isinstance(outcome, BaseException):
            raise outcome  # a bug: Ray shows its traceback
        return outcome
