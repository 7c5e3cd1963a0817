"""A stored harness: `harness.yaml`, `prompt.md`, `skills/*.md`, `tools/*.py`, `hooks/*.py` and
`solved_steps.jsonl`."""

import copy
import difflib
from pathlib import Path
from typing import Any

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput, describe
from harness_search.harness.bank import Bank
from harness_search.harness.bank_file import read_steps

VERSIONS = (1, 2)
"""The second is for a harness with fitted parts, or with code that asks or follows the model."""
INDEX = "harness.yaml"
PROMPT = "prompt.md"
STEPS = "solved_steps.jsonl"
EARLIER = ".earlier"
CODE = ("tools", "hooks")
MAX_FILE_BYTES = 2_000_000


def render(content: Json, version: int = 1, bank: Bank | None = None) -> dict[str, str]:
    """The text of each file, by its path in the folder."""
    from harness_search.harness import yaml_text

    index, files = copy.deepcopy(content), {}
    if "prompt" in index:
        files[PROMPT] = index.pop("prompt") + "\n"
    for name, skill in index.get("skills", {}).items():
        files[f"skills/{name}.md"] = skill.pop("text") + "\n"
    for kind, sources in index.pop("code", {}).items():
        files |= {f"{kind}/{name}.py": source + "\n" for name, source in sources.items()}
    if bank:
        settings = bank.model_dump(mode="json", exclude_defaults=True, exclude={"steps"})
        index["bank"], files[STEPS] = settings, "".join(bank.lines())
    return {INDEX: yaml_text.dump({"version": version} | index)} | files


def write(folder: Path, files: dict[str, str], *, keep_earlier: bool = True) -> None:
    """A harness that is already there is moved to `.earlier/`, as it may be a person's work."""
    if (folder / INDEX).exists():
        if (before := stored(folder)) == files:
            return
        kept = folder / EARLIER / digest(before)[:8]
        for name in before:
            if keep_earlier:
                (kept / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).replace(kept / name)
            else:
                (folder / name).unlink()
    elif not is_empty(folder):
        raise BadInput(f"{folder} holds files that are not a harness; save to a new folder")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")


def is_empty(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def stored(folder: Path) -> dict[str, str]:
    """The files that `write` would replace, in the form that `render` gives."""
    patterns = INDEX, PROMPT, STEPS, "skills/*.md", *(f"{kind}/*.py" for kind in CODE)
    files = (file for pattern in patterns for file in folder.glob(pattern))
    return {
        f.relative_to(folder).as_posix(): f.read_bytes().decode(errors="replace") for f in files
    }


def read_yaml(file: Path) -> Any:
    from harness_search.harness import yaml_text

    return yaml_text.load(_text(file, file.parent), file)


def read(path: Path) -> Json:
    index_path = path if path.is_file() else path / INDEX
    folder = index_path.parent
    if not index_path.is_file():
        remedy = (
            f"try {path / 'best'}" if (path / "best").is_dir() else f"name a folder with a {INDEX}"
        )
        raise BadInput(f"no harness at {path}; {remedy}")
    index = read_yaml(index_path)
    if not isinstance(index, dict) or "version" not in index:
        raise BadInput(f"{index_path} has no version; begin it with `version: 1`")
    if (version := index.pop("version")) not in (*VERSIONS, *map(str, VERSIONS)):
        raise BadInput(
            f"{index_path} has format version {version!r} and this harness-search reads "
            f"up to {VERSIONS[-1]}; upgrade harness-search"
        )
    _refuse_misnamed(folder)
    if (folder / PROMPT).exists():
        if "prompt" in index:
            raise BadInput(f"{folder} has a prompt in both {INDEX} and {PROMPT}; remove one")
        index["prompt"] = _text(folder / PROMPT, folder)
    for file in sorted(folder.glob("skills/*.md")):
        try:
            skills = index["skills"] = index.get("skills") or {}
            skills[file.stem] = {"text": _text(file, folder)} | (skills.get(file.stem) or {})
        except (TypeError, AttributeError) as error:
            raise BadInput(f"in {index_path}, make `skills` a mapping of mappings") from error
    if "code" in index:
        raise BadInput(f"move the code out of {index_path}, to tools/NAME.py or hooks/NAME.py")
    index["code"] = {
        kind: {file.stem: _text(file, folder) for file in sorted(folder.glob(f"{kind}/*.py"))}
        for kind in CODE
    }
    if (folder / STEPS).exists() or index.get("bank") is not None:
        index["bank"] = _bank(index.get("bank") or {}, index_path)
    return index


def _bank(settings: object, index_path: Path) -> Json:
    file = index_path.with_name(STEPS)
    if not isinstance(settings, dict) or "steps" in settings:
        raise BadInput(
            f"in {index_path}, give `bank` only `labels`, `descriptions` and `embedding_model`; "
            f"its steps go in {STEPS}"
        )
    if not file.exists():
        raise BadInput(f"{file} is missing; put it back, or remove `bank` from {index_path.name}")
    _refuse_link(file, file.parent)
    return settings | {"steps": read_steps(file)}


def _refuse_misnamed(folder: Path) -> None:
    """A misspelt file or folder would be ignored in silence."""
    for entry in sorted(folder.iterdir()):
        name = entry.name.casefold()
        if entry.is_dir():
            meant = next((k for k in ("skills", *CODE) if name in (k, k[:-1])), None)
        else:
            meant = PROMPT if name in (PROMPT, "prompt", "prompt.txt", "prompt.md.txt") else None
        if meant and not ((folder / meant).exists() and entry.samefile(folder / meant)):
            raise BadInput(f"{entry} would not be read; name it {meant}, or move it elsewhere")
    if file := next(folder.glob("skills/*.txt"), None):
        raise BadInput(f"{file} would not be read; end its name with .md")


def diff(old: dict[str, str], new: dict[str, str]) -> str:
    return "\n".join(
        line
        for name in old | new
        for line in difflib.unified_diff(
            old.get(name, "").splitlines(),
            new.get(name, "").splitlines(),
            f"a/{name}",
            f"b/{name}",
            lineterm="",
        )
    )


def _refuse_link(file: Path, folder: Path) -> None:
    # Someone else's harness must not send a file of ours to a model through a link.
    if not file.resolve().is_relative_to(folder.resolve()):
        raise BadInput(f"{file} links to a file outside the harness; copy the text in")


def _text(file: Path, folder: Path) -> str:
    _refuse_link(file, folder)
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise BadInput(f"{file} is over {MAX_FILE_BYTES:,} bytes; shorten it")
        return file.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise BadInput(f"cannot read {file} as UTF-8 text: {describe(error)}") from error
