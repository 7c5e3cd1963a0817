"""The JSON files that a search shares with `./try`. Each states its format's version."""

import json
import os
from pathlib import Path

from harness_search.common.data import Json
from harness_search.common.errors import BadInput, describe

VERSION = 1


def write_json(file: Path, content: Json) -> None:
    """In one step, so that a reader never sees half of it."""
    part = file.with_name(f"{file.name}.part")
    part.write_text(json.dumps({"version": VERSION} | content), encoding="utf-8")
    part.replace(file)


def read_json(file: Path) -> Json:
    """The content, without its version. A file that states none is of version 1."""
    try:
        content: Json = json.loads(file.read_bytes())
        is_newer = content.pop("version", 1) > VERSION
    except (ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"{file} is damaged ({describe(error)}); delete it") from error
    if is_newer:
        raise BadInput(f"{file} was written by a newer harness-search; upgrade to use it")
    return content


def write_link(file: Path, target: Path, base: Path) -> None:
    """Note where `target` is, relative to `base`, so that the two can be moved together."""
    write_json(file, {"path": os.path.relpath(target, base)})


def read_link(file: Path, base: Path) -> Path:
    text = file.read_text(encoding="utf-8")  # the first release wrote the bare path
    path: str = read_json(file)["path"] if text.startswith('{"') else text
    return (base / path).resolve()
