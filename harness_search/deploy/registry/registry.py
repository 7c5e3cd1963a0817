"""What people do with a registry. Each action checks a role and leaves an event."""

import getpass
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, describe
from harness_search.deploy.registry import checks, lessons
from harness_search.deploy.registry.changes import apply_changes, changes_between
from harness_search.deploy.registry.evaluator import Evaluator
from harness_search.deploy.registry.gate import Gate, basis_of, changed, compare, run_gate
from harness_search.deploy.registry.lessons import Recheck
from harness_search.deploy.registry.overview import Overview
from harness_search.deploy.registry.policy import (
    CORE,
    OPERATOR,
    OWNER,
    PROPOSER,
    ROLES,
    Forbidden,
    Policy,
    branch,
    pinned,
    shown,
    widening,
)
from harness_search.deploy.registry.store import Store, Version
from harness_search.harness.edit import SetSkill
from harness_search.harness.schema import Harness, Skill
from harness_search.models.model import Model
from harness_search.runs.records import to_json

type Location = str | PathLike[str]

_LIMITS = ("budget_usd", "max_rollouts", "workers", "on_progress")
"""A search that is repeated with others of these is resumed."""


class Registry(Overview):
    def __init__(
        self, path: Location, user: str | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        """`user` is taken on trust, and defaults to the login name."""
        super().__init__(Store(Path(path), clock))
        self.user = user or getpass.getuser()

    @classmethod
    def create(
        cls,
        path: Location,
        task: Location,
        model: str | Model,
        harness: Harness | Location | None = None,
        user: str | None = None,
        **settings: Any,
    ) -> Self:
        """The harness becomes version 1, live in core, and the user becomes core's owner."""
        start, user = _loaded(harness or Harness()), user or getpass.getuser()
        start.check_bank()
        settings = pinned(settings | {"task": task, "model": model}, CORE, [])
        store = Store(Path(path), new=True)
        try:
            with closing(store), store.transaction():
                first = store.add_version(CORE, None, user, "the starting harness", start)
                store.set(CORE, live=first.id, settings=to_json(settings))
                store.sql("INSERT INTO roles VALUES (?, ?, ?)", CORE, user, OWNER)
                evaluator = Evaluator(store, CORE)
                start.check_tools(evaluator.task.specs)
                store.record(user, "init", CORE, first.id, basis=evaluator.basis, **shown(settings))
        except BaseException:
            store.path.unlink()
            raise
        return cls(path, user)

    def grant(self, user: str, role: str | None, scope: str = CORE) -> None:
        """A role holds in the scope and in all narrower ones. None takes it away."""
        if role not in (*ROLES, None):
            raise BadInput(f"there is no role {role!r}: choose from {', '.join(ROLES)}")
        store = self._store
        with self._acting("grant", scope, OWNER), store.transaction():
            store.sql("DELETE FROM roles WHERE scope = ? AND user = ?", scope, user)
            if role:
                store.sql("INSERT INTO roles VALUES (?, ?, ?)", scope, user, role)
            if not store.sql("SELECT 1 FROM roles WHERE scope = ? AND role = ?", CORE, OWNER):
                raise Forbidden("core would have no owner; make someone else an owner first")
            store.record(self.user, "grant", scope, to=user, role=role)

    def set(self, scope: str = CORE, **settings: Any) -> Policy:
        """Change the scope's policy."""
        store = self._store
        with self._acting("set", scope, OWNER):
            settings = pinned(settings, scope, store.settings(scope))
            with store.transaction():
                store.set(scope, settings=to_json(store.settings(scope)[0] | settings))
                store.record(self.user, "set", scope, **shown(settings))
        return store.policy(scope)

    def propose(self, harness: Harness | Location, scope: str = CORE, summary: str = "") -> Version:
        with self._acting("propose", scope, PROPOSER):
            return self._add(self._store.live(scope), _loaded(harness), scope, summary)

    def learn(self, name: str, cue: Sequence[str], action: str, scope: str = CORE) -> Version:
        """Propose a lesson: the model is told `action` when a word of `cue` comes up."""
        try:
            skill = Skill.model_validate({"text": action, "when": "keyword", "keywords": cue})
            step = SetSkill(name=name, skill=skill)
        except ValidationError as error:
            raise BadInput(f"fix the lesson: {describe(error)}") from error
        with self._acting("propose", scope, PROPOSER):
            live = self._store.live(scope)
            return self._add(live, step.apply(live.harness), scope, f"learn {name}")

    def search(self, scope: str = CORE, **options: Any) -> Version | None:
        """Search from the live version, and propose what is found. Options are `optimize`'s."""
        from harness_search.api import optimize  # only a search needs the proposers

        store = self._store
        with self._acting("search", scope, PROPOSER):
            evaluator, live = Evaluator(store, scope), store.live(scope)
            reported = evaluator.mark_searched()
            settings = {name: value for name, value in options.items() if name not in _LIMITS}
            options.setdefault(
                "run_dir", evaluator.folder("search", live.id, evaluator.cases, settings)
            )
            task, model = evaluator.task_to_search(), evaluator.policy.model
            start = evaluator.with_reports(live.harness)
            # The held-out cases are the gate's, so the search ends on the validation cases.
            found = optimize(task, model=model, harness=start, final_split="val", **options)
            spent = {"run_dir": str(found.run_dir), "spent_usd": found.spent_usd}
            store.record(self.user, "search", scope, reports=reported, **spent)
            if not changes_between(live.harness, found.best):
                return None
            return self._add(live, found.best, scope, "; ".join(e.summary for e in found.edits))

    def promote(self, version: int, scope: str = CORE) -> Version:
        """Propose a version's edit, and nothing else of it, in a wider scope."""
        source = self._store.version(version)
        if not branch(source.scope, scope):
            raise BadInput(f"{scope} is not wider than {source.scope}; name another --scope")
        with self._acting("promote", scope, PROPOSER, version):
            live = self._store.live(scope)
            return self._add(live, apply_changes(live.harness, source.edit), scope, "", True)

    def gate(self, version: int, **limits: Any) -> Gate:
        """Measure a version against the live one. Limits: budget_usd, workers, on_progress."""
        store = self._store
        candidate = store.version(version)
        with self._acting("gate", candidate.scope, PROPOSER, version):
            incumbent, evaluator = self._incumbent(candidate), Evaluator(store, candidate.scope)
            gate = run_gate(
                evaluator, candidate, incumbent.harness, partial(evaluator.measuring, **limits)
            )
            store.record(self.user, "gate", candidate.scope, version, **_evidence(gate))
            if gate.passed and evaluator.policy.auto_adopt:
                self._adopt(candidate, automatic=True)
            return gate

    def shadow(self, version: int, *, on: bool = True) -> None:
        """Have servers run it beside the live version, with no effect."""
        store = self._store
        candidate = store.version(version)
        with self._acting("shadow", candidate.scope, OPERATOR, version):
            if on:
                self._passed_gate(candidate, Evaluator(store, candidate.scope))
            elif store.state(candidate) != "shadow":
                raise BadInput(f"v{version} is not in shadow; `registry status` shows which is")
            with store.transaction():
                store.set(candidate.scope, shadow=version if on else None)
                store.record(self.user, "shadow", candidate.scope, version, on=on)

    def approve(self, version: int) -> None:
        """Make it live."""
        candidate = self._store.version(version)
        with self._acting("approve", candidate.scope, OWNER, version):
            # Or a colleague could hand in a copy for its author to approve.
            if self.user in (same.author for same in self._store.with_edit(candidate.edit)):
                raise Forbidden(f"{self.user} proposed this edit; another owner must approve it")
            self._adopt(candidate, automatic=False)

    def rollback(self, scope: str = CORE) -> Version:
        """Go back to what was live before, and return it. It needs no task and no model."""
        store = self._store
        with self._acting("rollback", scope, OPERATOR), store.transaction():
            live = self._own_live(scope)
            if live.parent is None:
                raise BadInput("the starting harness is live; there is nothing to roll back")
            is_own = store.version(live.parent).scope == scope
            store.set(scope, live=live.parent if is_own else None, shadow=None)
            store.record(self.user, "rollback", scope, live.id, to=store.live(scope).id)
            return store.live(scope)

    def recheck(self, scope: str = CORE, *, force: bool = False, **limits: Any) -> Recheck:
        """Measure the live version again if that is due. It proposes, and removes nothing."""
        store = self._store
        with self._acting("recheck", scope, PROPOSER):
            evaluator, live = Evaluator(store, scope), self._own_live(scope)
            reasons = lessons.reasons_to_recheck(evaluator, live) or ["asked for"] * force
            if not reasons:
                return Recheck([])
            folder = evaluator.folder(f"recheck-{live.id}", len(store.events(live.id, "recheck")))
            with evaluator.measuring(folder, **limits) as run:
                found, lean = lessons.check_lessons(evaluator, run, live)
                if live.parent:
                    before = store.version(live.parent).harness
                    found = [*compare(evaluator, run, evaluator.policy, live, before), *found]
                gate = Gate(live.id, found, evaluator.basis, run.ledger.spent_usd, str(folder))
            store.record(self.user, "recheck", scope, live.id, reasons=reasons, **_evidence(gate))
            if lean == live.harness:
                return Recheck(reasons, gate)
            useless = sorted(live.harness.skills.keys() - lean.skills.keys())
            pruning = self._add(live, lean, scope, f"prune {', '.join(useless)}")
        return Recheck(reasons, gate, self.gate(pruning.id, **limits))

    def review(
        self, reports: Sequence[int], split: str, scope: str = CORE, expected: Any = None
    ) -> None:
        """Move reported cases to `test` (the held-out set), `train` or `drop`."""
        if split not in ("train", "test", "drop"):
            raise BadInput(f"a report cannot go to {split!r}: choose from train, test, drop")
        store = self._store
        with self._acting("review", scope, OWNER), store.transaction():
            known = {report.id: report for report in store.reports(scope)}
            for number in reports:
                if number not in known:
                    raise BadInput(f"{scope} has no report {number}; see `registry reports`")
                if split == "test" and known[number].searched:
                    raise Forbidden(f"a search has seen report {number}; hold out a newer one")
                answer = to_json(known[number].expected if expected is None else expected)
                update = "UPDATE reports SET split = ?, expected = ? WHERE id = ?"
                store.sql(update, split, answer, number)
            detail = {"reports": [*reports], "to": split, "mended": expected is not None}
            store.record(self.user, "review", scope, **detail)

    @contextmanager
    def _acting(
        self, action: str, scope: str, role: str, version: int | None = None
    ) -> Iterator[None]:
        query = "SELECT role FROM roles WHERE scope = ? AND user = ?"
        roles = {self._store.value(query, name, self.user) for name in widening(scope)}
        try:
            if roles.isdisjoint((role, OWNER)):
                raise Forbidden(f"{self.user} is no {role} of {scope}; ask an owner for the role")
            yield
        except Forbidden as refusal:
            self._store.record(self.user, "refused", scope, version, to=action, why=str(refusal))
            raise

    def _add(
        self, parent: Version, harness: Harness, scope: str, summary: str, promoted: bool = False
    ) -> Version:
        """A scope never stores what breaks its locks, or holds a narrower scope's data."""
        store, edit = self._store, changes_between(parent.harness, harness)
        if not edit:
            raise BadInput(f"this is v{parent.id}, the live harness of {scope}; change something")
        evaluator = Evaluator(store, scope)
        found = [checks.locks(edit, parent.harness, evaluator.locked)]
        _require([*found, *checks.promotion(evaluator, edit, parent.harness, promoted)], "the edit")
        harness.check_bank()
        parts = ", ".join(sorted({step.part for step in edit}))
        with store.transaction():
            version = store.add_version(scope, parent, self.user, summary or parts, harness)
            store.record(self.user, "promote" if promoted else "propose", scope, version.id)
        return version

    def _incumbent(self, candidate: Version) -> Version:
        live = self._store.live(candidate.scope)
        if live.id == candidate.id:
            raise BadInput(f"v{live.id} is live already; `registry recheck` measures it again")
        if live.id != candidate.parent:
            raise Forbidden(
                f"v{candidate.id} is stale: it was not made from v{live.id}, which is live; "
                "propose the change again"
            )
        return live

    def _own_live(self, scope: str) -> Version:
        if (live := self._store.live(scope)).scope != scope:
            raise BadInput(f"{scope} runs v{live.id} of {live.scope}; name that --scope")
        return live

    def _passed_gate(self, candidate: Version, evaluator: Evaluator) -> Gate:
        self._incumbent(candidate)
        name, remedy = f"v{candidate.id}", f"run `registry gate {candidate.id}`"
        if not (gate := self.evidence(candidate.id)):
            raise Forbidden(f"{name} has no evidence; {remedy}")
        if stale := changed(gate.basis, basis_of(evaluator, candidate)):
            raise Forbidden(f"the evidence for {name} is stale ({', '.join(stale)}); {remedy}")
        _require(gate.checks, name)
        return gate

    def _adopt(self, candidate: Version, *, automatic: bool) -> None:
        store, scope = self._store, candidate.scope
        evaluator = Evaluator(store, scope)  # slow, so before the file is locked
        with store.transaction():
            evaluator.require_current()
            gate = self._passed_gate(candidate, evaluator)
            store.set(scope, live=candidate.id, shadow=None)
            detail = _evidence(gate) | {"automatic": automatic}
            store.record(self.user, "adopt", scope, candidate.id, **detail)


def _require(found: Sequence[checks.Check], what: str) -> None:
    if failed := [f"{check.name} ({check.detail})" for check in found if not check.passed]:
        raise Forbidden(f"{what} fails {' and '.join(failed)}")


def _loaded(harness: Harness | Location) -> Harness:
    return harness if isinstance(harness, Harness) else Harness.load(harness)


def _evidence(gate: Gate) -> Json:
    return {name: value for name, value in asdict(gate).items() if name != "version"}
