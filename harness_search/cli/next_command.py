"""The command that a verb suggests when it ends."""

import json
import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TASK_FLAGS = ("instructions", "option", "case_seed", "agent")
MODEL_FLAGS = ("model", "base_url", "price")
DEPLOYMENT_FLAGS = (*TASK_FLAGS, "harness", *MODEL_FLAGS, "fallback", "threshold")


@dataclass(frozen=True)
class Next:
    purpose: str
    command: str


def to(purpose: str, *words: object) -> Next:
    return Next(purpose, shlex.join(["harness-search", *map(str, words)]))


def to_report(*runs: object) -> Next:
    return to("read the report", "report", *runs, "--html", "report.html")


def repeated(args: Namespace, *names: str) -> Iterator[str]:
    """Those of the flags that were given, as they can be typed again."""
    for name in names:
        flag, value = f"--{name.replace('_', '-')}", vars(args).get(name)
        if value is None or isinstance(value, bool):
            yield from [flag] if value else []
            continue
        if name == "option":
            texts = [f"{key}={json.dumps(one)}" for key, one in value]
        else:
            texts = [",".join(map(str, value)) if isinstance(value, list) else str(value)]
        for text in texts:
            yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def model_named(name: str, folder: Path | None = None) -> str:
    """The name if models.toml has it, and otherwise a word for the user to replace."""
    from harness_search.common.errors import BadInput
    from harness_search.models.model import Model, resolve_model

    with suppress(BadInput):
        if resolve_model(name, folder=folder) != Model(name):
            return name
    return f"{name.upper()}_MODEL"


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
