"""The gate's checks that need no model."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from harness_search.agents.rollout import bank_to_judge
from harness_search.common.data import Json, plain
from harness_search.deploy.registry.changes import Change, Changes, SetBank, apply_changes
from harness_search.deploy.registry.evaluator import Evaluator
from harness_search.deploy.registry.policy import CORE, branch, widening
from harness_search.deploy.registry.store import Store, Version
from harness_search.harness.bank import Bank
from harness_search.harness.code.source import CALL_TOOL
from harness_search.harness.edit import (
    Edit,
    SetExamples,
    SetHookCode,
    SetSkill,
    SetSubagent,
)
from harness_search.harness.schema import FITTED_PARTS, Harness
from harness_search.models.content import text_of
from harness_search.search.critic.memorisation import CopyFinder, strings_in
from harness_search.search.critic.review import Rejected, check_unscored_losses, review
from harness_search.search.critic.writes import Writes
from harness_search.task.case import Case
from harness_search.task.inputs.logs import load_teacher_traces
from harness_search.task.labels import labels_of
from harness_search.task.splits import identity


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def locks(edit: Changes, before: Harness, locked: Collection[str]) -> Check:
    touched = sorted({part for step in edit for part in _parts(step, before)} & set(locked))
    detail = f"touches {len(touched)} of {len(set(locked))} locked parts"
    return Check("locks", not touched, f"{detail}: {', '.join(touched)}" if touched else detail)


def _parts(step: Change, before: Harness) -> Iterator[str]:
    yield from step.parts
    if isinstance(step, SetBank):  # it changes all that is fitted on it
        yield from (part for part in FITTED_PARTS if getattr(before, part))
        yield from ["examples"] if before.similar else []
    if name := getattr(step, "name", None):
        yield from (f"{part}.{name}" for part in step.parts)
    if (allow := before.tools.allow) is not None:  # two ways round an allow-list
        if isinstance(step, SetSubagent) and step.subagent and {*step.subagent.tools} - {*allow}:
            yield "tools"
        if isinstance(step, SetHookCode) and CALL_TOOL in (step.source or ""):
            yield "tools"


def critic(evaluator: Evaluator, edit: Changes, before: Harness) -> Check:
    """As for any edit: it can run, copies no train case, and loses no label or write.

    A version may join many edits, so the limit on the size of one does not apply.
    """
    train = evaluator.split("train")
    operations = tuple(step for step in edit if not isinstance(step, SetBank))
    bank = apply_changes(before, edit).bank
    brief = replace(
        evaluator.brief(before, train),
        labels=labels_of(evaluator.cases),
        teacher=load_teacher_traces(evaluator.task, train),
        bank=(lambda: bank) if bank else None,
    )
    try:
        edited = before.model_copy(update={"bank": bank})
        if operations:
            whole = Edit(
                summary="-", failure_class="knowledge", prediction="-", operations=operations
            )
            edited = review(whole, brief).apply(edited)
        writes = Writes.of(brief)
        writes.add_solutions(edited.examples)
        check_unscored_losses(edited, brief, writes)
    except Rejected as reason:
        return Check("critic", False, str(reason))
    return Check("critic", True, f"can run, and copies 0 of {len(train)} train cases")


def unseen(evaluator: Evaluator, edit: Changes, before: Harness) -> Check:
    """A harness that holds a held-out case is not tested by it."""
    shown = [one.input for step in edit if isinstance(step, SetExamples) for one in step.examples]
    texts = shown + _texts([step for step in edit if not isinstance(step, SetExamples | SetBank)])
    others = [case for case in evaluator.cases if case.split != "test"]
    known = strings_in(plain([before.content(), *([c.input, c.expected] for c in others)]))
    inputs = {_request(case.input) for case in evaluator.held_out}
    inputs -= {_request(case.input) for case in others}
    found = CopyFinder(evaluator.brief(before, evaluator.held_out)).find(texts, known)
    copied = found[1] if found else next((t for t in shown if _request(t) in inputs), None)
    if not copied and (bank := apply_changes(before, edit).bank):
        copied = _left_in_bank(evaluator, bank, others)
    among = f"of {len(evaluator.held_out)} held-out cases"
    if copied:
        return Check("unseen", False, f"copies {copied[:80]!r} from one {among}")
    return Check("unseen", True, f"copies 0 {among}")


def _left_in_bank(evaluator: Evaluator, bank: Bank, others: Sequence[Case]) -> str | None:
    """A held-out request that the bank has, and that cross-fitting would not take out."""
    shared = {ending for case in others for ending in _endings(case)}
    held: dict[Bank, set[tuple[str, ...]]] = {}
    for case in evaluator.held_out:
        if (judging := bank_to_judge(bank, evaluator.task, case)) not in held:
            held[judging] = {_requests(step.messages) for step in judging.steps} - shared
        if held[judging].intersection(_endings(case)):
            return case.input
    return None


def _endings(case: Case) -> list[tuple[str, ...]]:
    """A solved step may hold any number of the user's last messages."""
    requests = _requests(case.messages) or (_request(case.input),)
    return [requests[start:] for start in range(len(requests))]


def _requests(messages: Sequence[Json]) -> tuple[str, ...]:
    return tuple(_request(text_of(message)) for message in messages if message["role"] == "user")


def uses(evaluator: Evaluator, run: str) -> Check:
    used, allowed = evaluator.uses(besides=run) + 1, evaluator.policy.max_uses
    remedy = "" if used <= allowed else "; replace the most used cases with new ones"
    return Check("uses", used <= allowed, f"use {used} of {allowed} of the held-out set{remedy}")


def prunes(edit: Changes, before: Harness) -> bool:
    """It only removes lessons."""
    return all(
        isinstance(step, SetSkill) and not step.skill and before.skills[step.name].keywords
        for step in edit
    )


def promotion(evaluator: Evaluator, edit: Changes, before: Harness, declared: bool) -> list[Check]:
    """The checks on an edit that moves up, whether or not its author says that it does."""
    support = supporters(evaluator.store, edit, evaluator.scope)
    if not declared and (not support or prunes(edit, before)):
        return []
    return [_breadth(evaluator, support), _privacy(evaluator, edit, support)]


def supporters(store: Store, edit: Changes, scope: str) -> list[Version]:
    """The versions with this very edit that narrower scopes have adopted, and still run."""
    return [
        version
        for version in store.with_edit(edit)
        if branch(version.scope, scope)
        and version in store.lineage(live := store.live(version.scope))
        and all(step.apply(live.harness) == live.harness for step in edit)
    ]


def _breadth(evaluator: Evaluator, support: Sequence[Version]) -> Check:
    """Two scopes that were gated on the same cases are one piece of evidence."""
    gates = (evaluator.store.events(version.id, "adopt")[-1] for version in support)
    sets = len({event.detail["basis"]["cases"] for event in gates})
    scopes, needed = (
        len({branch(v.scope, evaluator.scope) for v in support}),
        evaluator.policy.min_scopes,
    )
    detail = f"live in {scopes} narrower scopes, on {sets} held-out sets; needs {needed} of each"
    return Check("breadth", min(scopes, sets) >= needed, detail)


def _privacy(evaluator: Evaluator, edit: Changes, support: Sequence[Version]) -> Check:
    """The detail quotes nothing, since it goes into the wider scope's audit trail."""
    if any(isinstance(step, SetExamples) and step.examples for step in edit):
        return Check("privacy", False, "worked examples are a scope's data, and stay in it")
    if any(isinstance(step, SetBank) and step.bank for step in edit):
        return Check("privacy", False, "solved steps are a scope's data, and stay in it")
    texts, scopes = _texts(edit), {version.scope for version in support}
    for tenant in {widening(scope)[-2] for scope in scopes if evaluator.scope == CORE}:
        if re.search(rf"(?<!\w){re.escape(tenant)}(?!\w)", " ".join(texts), re.IGNORECASE):
            return Check("privacy", False, "it names a tenant; write what holds for all")
    logged = evaluator.store.sql(
        "SELECT scope, input, answer FROM served UNION SELECT scope, input, answer FROM reports"
    )
    cases = [
        Case("log", text, answer) for at, text, answer in logged if branch(at, evaluator.scope)
    ]
    cases += [case for scope in scopes for case in Evaluator(evaluator.store, scope).cases]

    def copies(case: Case, known: Sequence[str] = ()) -> bool:
        # One by one: the critic lets pass what several cases share, such as a customer's address.
        return bool(CopyFinder(evaluator.brief(Harness(), [case])).find(texts, known))

    own = list(strings_in(plain([[c.input, c.expected] for c in evaluator.cases if copies(c)])))
    copied = sum(copies(case) and copies(case, own) for case in cases)
    return Check("privacy", not copied, f"copies from {copied} of {len(cases)} narrower cases")


def _texts(edit: Sequence[Change]) -> list[str]:
    return list(strings_in([step.model_dump(mode="json", exclude_defaults=True) for step in edit]))


def _request(text: str) -> str:
    return identity(Case("", text), stateful=False)
