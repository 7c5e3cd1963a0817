"""Runs rollouts on a Ray cluster.

The client, and so the budget, the cache and the retries, stays with the driver. A lost worker
therefore loses only its calls in flight: its rollouts start again on another, from the cache.
"""

import itertools
import logging
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import ray
from ray.exceptions import AuthenticationError, ObjectLostError, RayActorError, RayError

from harness_search.agents.rollout import Rollout
from harness_search.common.errors import BadInput, HarnessSearchError, Outage, describe, one_line
from harness_search.harness.bank import Bank
from harness_search.harness.schema import Harness
from harness_search.models.client import ModelClient
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import Reply, Request
from harness_search.models.model import Model
from harness_search.models.pacing import Halted
from harness_search.runs.ray.task_bundle import TaskBundle
from harness_search.runs.ray.worker import PACKAGE, ModelCall, Raised, StoredBank, Worker, value_of
from harness_search.task.case import Case, named
from harness_search.task.task import Task

ATTEMPTS = 3
"""A rollout that is lost this often may be what kills its workers."""
START_S = 300.0
_LOST = (RayActorError, ObjectLostError)


class RayExecutor:
    def __init__(self, task: Task, workers: int) -> None:
        """Start a process on each of the cluster's CPUs, up to `workers`, the rollouts at once."""
        self._bundle = TaskBundle.of(task)
        _connect()
        processes = max(1, min(workers, int(ray.cluster_resources().get("CPU", 0))))
        self._slots = math.ceil(workers / processes)
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._started: list[Any] = []
        self._load: dict[Any, int] = {}
        """The workers that are ready, and how many rollouts each is running."""
        self._failure: BaseException | None = None
        self._banks: dict[str, StoredBank] = {}
        for _ in range(processes):
            self._start_worker()

    def __call__(
        self,
        harness: Harness,
        case: Case,
        trial: int,
        *,
        client: ModelClient,
        model: Model,
        role: str,
    ) -> Rollout:
        bank = harness.bank and self._stored(harness.bank)
        job = harness.model_copy(update={"bank": None}), bank, case, trial, model, role
        for _ in range(ATTEMPTS):
            with self._worker() as worker:
                number = next(self._numbers)
                try:
                    outcome = _get(worker.begin.remote(number, *job))
                    while isinstance(outcome, ModelCall):
                        outcome = _get(
                            worker.resume.remote(number, _answer(outcome, client, worker))
                        )
                    assert isinstance(outcome, Rollout)
                    return outcome
                except _LOST:
                    self._replace(worker)
                    client.forget_noted()
        raise Outage(
            f"{ATTEMPTS} workers died while running case {named(case)}; look in Ray's logs for "
            "a tool that crashes or a node without memory"
        )

    def close(self) -> None:
        """Ray stays connected: a thread that is still waiting would otherwise connect anew."""
        with self._changed:
            self._failure = Halted("the run was stopped")
            self._changed.notify_all()
            for worker in self._started:
                ray.kill(worker)

    def _stored(self, bank: Bank) -> StoredBank:
        with self._changed:
            if bank.hash not in self._banks:
                self._banks[bank.hash] = StoredBank(bank.hash, ray.put(bank))
            return self._banks[bank.hash]

    @contextmanager
    def _worker(self) -> Iterator[Any]:
        """The least busy one."""
        load = self._load
        with self._changed:
            while not self._failure and min(load.values(), default=math.inf) >= self._slots:
                if not self._changed.wait(START_S) and not load:
                    raise Outage(
                        f"no Ray worker has started in {START_S:g} s; add a node with a free CPU"
                    )
            if self._failure:
                raise self._failure
            worker = min(load, key=load.__getitem__)
            load[worker] += 1
        try:
            yield worker
        finally:
            with self._changed:
                if worker in load:
                    load[worker] -= 1
                    self._changed.notify()

    def _replace(self, worker: Any) -> None:
        with self._changed:
            if self._load.pop(worker, None) is not None and not self._failure:
                ray.kill(worker)  # it may only be out of reach
                self._start_worker()

    def _start_worker(self) -> None:
        """The worker joins when it is ready, which may be never if the cluster has shrunk."""
        options = {"num_cpus": 1, "max_concurrency": self._slots, "scheduling_strategy": "SPREAD"}
        worker = _Actor.options(**options).remote()
        self._started.append(worker)
        started = worker.start.remote(self._bundle, version(PACKAGE))
        threading.Thread(target=self._add_when_ready, args=[worker, started], daemon=True).start()

    def _add_when_ready(self, worker: Any, started: Any) -> None:
        failure = None
        try:
            _get(started)
        except HarnessSearchError as error:
            failure = BadInput(f"a Ray node cannot run the task: {error}")
        except RayError as error:
            if isinstance(error, _LOST) and not getattr(error, "actor_init_failed", False):
                return  # its node went down
            cause = one_line(str(error).strip().splitlines()[-1])  # the end of a traceback
            failure = BadInput(
                f"a Ray worker did not start ({cause}); give each node what this machine has "
                "installed"
            )
        with self._changed:
            self._failure = self._failure or failure
            self._load[worker] = 0
            self._changed.notify_all()


_Actor: Any = ray.remote(Worker)


def _answer(call: ModelCall, client: ModelClient, worker: Any) -> Reply | Raised:
    def send(endpoint: Endpoint, request: Request) -> Reply:
        """If the worker is lost here, the client counts what it had reserved as spent."""
        reply: Reply = _get(worker.send.remote(endpoint.model, request, endpoint.billing_is_known))
        return reply

    try:
        return client.sending_by(send).ask(call.model, call.request, **call.options)
    except HarnessSearchError as error:  # the rollout is to unwind, and free what it holds
        return Raised(error)


def _get(reference: Any) -> Any:
    return value_of(ray.get(reference))


def _connect() -> None:
    if ray.is_initialized():
        return
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init("auto", logging_level=logging.ERROR)  # RAY_ADDRESS, or this machine's cluster
    except (ConnectionError, AuthenticationError, RuntimeError, ValueError) as error:
        raise Outage(
            f"cannot join a Ray cluster ({describe(error)}); start one with `ray start --head`, "
            "or set RAY_ADDRESS to its head"
        ) from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(
                signal.SIGTERM, on_terminate
            )  # Ray's would exit before saying what was spent
