"""Scopes, roles and what an owner decides. None of it is in a harness, so no edit reaches it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, ValidationError

from harness_search.common.data import Data, Json, plain
from harness_search.common.errors import BadInput, describe, one_line
from harness_search.harness.schema import PARTS
from harness_search.models.model import Model, resolve_model
from harness_search.task.inputs.tasks import load_task

CORE = "core"
LEVELS = (CORE, "tenant", "stack", "project", "user")
PROPOSER, OPERATOR, OWNER = ROLES = ("proposer", "operator", "owner")
_SCOPE = re.compile(r"(?!core/)[a-z0-9][a-z0-9_.-]{0,63}(/[a-z0-9][a-z0-9_.-]{0,63}){0,3}")
_LOCK = rf"^({'|'.join(PARTS)}|(skills|hooks)\.[A-Za-z0-9_-]+)$"


class Forbidden(BadInput):
    """A role, a lock or the lack of evidence forbids it. The audit trail has the attempt."""


def widening(scope: str) -> list[str]:
    """The scope, then each wider one up to core."""
    if not _SCOPE.fullmatch(scope):
        raise BadInput(
            f"{one_line(scope, 80)!r} is no scope; write core, or "
            "TENANT[/STACK[/PROJECT[/USER]]] in small letters and digits"
        )
    names = [] if scope == CORE else scope.split("/")
    return ["/".join(names[:depth]) for depth in range(len(names), 0, -1)] + [CORE]


def level(scope: str) -> str:
    return LEVELS[len(widening(scope)) - 1]


def branch(scope: str, of: str) -> str | None:
    """The scope just below `of` that is or holds `scope`. None unless `scope` is narrower."""
    path = widening(scope)
    return path[path.index(of) - 1] if of in path[1:] else None


class Policy(Data):
    """docs/registry.md explains each setting."""

    task: str
    options: Json = {}
    model: Model
    margin: float = Field(default=0.02, ge=0, le=1)
    size_penalty: float = Field(default=0.002, ge=0, le=1)
    cost_penalty: float = Field(default=0.01, ge=0, le=1)
    alpha: float = Field(default=0.025, gt=0, le=0.5)
    trials: int = Field(default=1, ge=1, le=100)
    max_uses: int = Field(default=20, ge=1)
    guarded: tuple[Annotated[str, StringConstraints(pattern="^[^=]+=.+$")], ...] = ()
    locked: tuple[Annotated[str, StringConstraints(pattern=_LOCK)], ...] = ()
    min_scopes: int = Field(default=2, ge=2)
    lesson_days: int = Field(default=90, ge=1, le=3650)
    auto_adopt: bool = False

    @classmethod
    def of(cls, layers: Sequence[Json]) -> Self:
        """From the settings of a scope and the wider ones. The narrowest wins, but locks add up."""
        try:
            merged: Json = {}
            locked: set[str] = set()
            for layer in reversed(layers):
                merged |= {"locked": ()} | layer
                locked.update(cls.model_validate(merged).locked)
            return cls.model_validate(merged | {"locked": sorted(locked)})
        except ValidationError as error:
            raise BadInput(f"fix the policy: {describe(error)}") from error

    def stricter(self) -> Self:
        """For an edit that moves up from narrower scopes."""
        return self.model_copy(update={"margin": 2 * self.margin, "alpha": self.alpha / 5})


def pinned(settings: Json, scope: str, layers: Sequence[Json]) -> Json:
    """New settings, checked. Task and model no longer depend on anyone's working folder."""
    settings, now = dict(settings), Policy.of(layers) if layers else None
    server = {name: settings.pop(name, None) for name in ("base_url", "price")}
    if settings.get("auto_adopt") and level(scope) != LEVELS[-1]:
        raise Forbidden(f"only a user's scope may adopt automatically, and {scope} is wider")
    if "task" in settings:
        name = str(settings["task"])
        is_path = Path(name.partition("?")[0]).exists()
        settings = (
            {"options": {}} | settings | {"task": str(Path(name).absolute()) if is_path else name}
        )
    names_model = "model" in settings or any(server.values())
    model = settings.pop("model", now and now.model)
    if not isinstance(model, str | Model):
        raise BadInput("give the model by its name")
    own, *wider = layers or [{}]
    policy = Policy.of([own | settings | {"model": Model("unresolved")}, *wider])
    if names_model or settings.keys() & {"task", "options"}:
        folder = load_task(policy.task, **policy.options).folder
        if names_model:
            settings["model"] = plain(resolve_model(model, folder=folder, **server))
    return settings


def shown(settings: Json) -> Json:
    """A model's address may hold a key."""
    return settings | ({"model": Model(**settings["model"]).label} if "model" in settings else {})
