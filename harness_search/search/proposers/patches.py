"""Changes to a draft that spare typing a text again. An edit holds only their result."""

import tempfile
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from harness_search.common.errors import BadInput, describe, one_line
from harness_search.harness import folder as harness_folder
from harness_search.harness.edit import Operation
from harness_search.harness.hooks import Tagged
from harness_search.harness.schema import Harness


class Patch(Tagged):
    """Replace text in a file of the harness, or with no `file` in any. `old` must occur once,
    unless `all`."""

    op: Literal["patch"] = "patch"
    file: str | None = None
    old: str = Field(min_length=1)
    new: str
    all: bool = False


class RemoveExamples(Tagged):
    """Remove worked examples by their input."""

    op: Literal["remove_examples"] = "remove_examples"
    inputs: tuple[str, ...]


type Change = Annotated[Operation | Patch | RemoveExamples, Field(discriminator="op")]


def read_changes(given: object) -> list[Change]:
    """From a list, or its JSON text. Raises BadInput."""
    adapter = TypeAdapter(list[Change])
    try:
        return (
            adapter.validate_json(given)
            if isinstance(given, str)
            else adapter.validate_python(given)
        )
    except ValidationError as error:
        raise BadInput(f"fix the operations: {describe(error)}") from error


def changed(harness: Harness, changes: Iterable[Change], instructions: str) -> Harness:
    """`instructions` stand for `prompt.md` where the harness has none. Raises BadInput."""
    # Patches in a row are checked together, as code may be broken between two of them.
    for _, group in groupby(changes, type):
        patches = []
        for change in group:
            if isinstance(change, Patch):
                patches.append(change)
            else:
                harness = _applied(harness, change)
        if patches:
            harness = _patched(harness, patches, instructions)
    return harness


def _applied(harness: Harness, change: Operation | RemoveExamples) -> Harness:
    if isinstance(change, RemoveExamples):
        if unknown := set(change.inputs) - {example.input for example in harness.examples}:
            raise BadInput(f"no worked example has the input {one_line(min(unknown), 80)!r}")
        kept = tuple(one for one in harness.examples if one.input not in change.inputs)
        return harness.model_copy(update={"examples": kept})
    try:
        return change.apply(harness)
    except ValidationError as error:
        raise BadInput(f"fix {change.op}: {describe(error)}") from error


def _patched(harness: Harness, patches: Iterable[Patch], instructions: str) -> Harness:
    files = harness.files()
    for patch in patches:
        if patch.file == harness_folder.PROMPT:
            files.setdefault(patch.file, instructions)
        if patch.file is not None and patch.file not in files:
            raise BadInput(f"there is no file {patch.file!r}; choose from: {', '.join(files)}")
        names = list(files) if patch.file is None else [patch.file]
        count = sum(files[name].count(patch.old) for name in names)
        if count != 1 and not (count and patch.all):
            remedy = "give more of the text, or set `all`" if count else "copy it exactly"
            raise BadInput(f"{one_line(patch.old, 80)!r} occurs {count} times; {remedy}")
        files |= {name: files[name].replace(patch.old, patch.new) for name in names}
    with tempfile.TemporaryDirectory() as folder:
        try:
            harness_folder.write(Path(folder), files)
            patched = Harness.load(folder)
        except (BadInput, UnicodeError) as error:  # the folder's name would differ in a resume
            raise BadInput(str(error).replace(folder, "draft")) from error
    if patched.bank:
        raise BadInput("the search adds the bank; use change_bank")
    return patched
