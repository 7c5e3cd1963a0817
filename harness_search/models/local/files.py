"""Finds the GGUF file for `local/<source>`, downloading and converting where needed."""

import re
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from harness_search.common.data import digest
from harness_search.common.errors import BadInput, describe

PREFERRED = ("q8_0", "q4_k_m", "q4_0", "q6_k", "q5_", "q4_", "f16")
_SHARD = re.compile(r"-\d+-of-(\d+)(\.\w+)$")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf$|^imatrix|^mtp-|^ggml-vocab|^\.", re.I)
"""Files that come beside a model: its vision projector, calibration data, draft head and so on."""


def find_gguf(source: str) -> Path:
    """Of a model in shards, the first. llama.cpp finds the others beside it."""
    path = Path(source).expanduser()
    if not path.exists() and (Path("/") / path).exists():  # `local/models/x.gguf` for `/models/...`
        path = Path("/") / path
    if not path.exists():
        path = _download(source)
    if path.is_dir():
        if not (name := _choose(_ggufs_in(path))):
            return _converted(path)
        path /= name
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise BadInput(f"{path} is not a GGUF file; name one, or a model's folder")
    _refuse_projector(path.name)
    shards = [path.with_name(name) for name in _shards(path.name)]
    if missing := [shard for shard in shards if not shard.exists()]:
        raise BadInput(f"{missing[0]} is missing; download every part of the model")
    return shards[0]


def _download(source: str) -> Path:
    """Fetches no weights but those that will be loaded."""
    from huggingface_hub import HfApi, hf_hub_download, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    owner, name, file = [*source.split("/", 2), "", ""][:3]
    repo = f"{owner}/{name}"
    try:
        if not file:
            with suppress(LocalEntryNotFoundError):  # a model that is here needs no network
                folder = Path(snapshot_download(repo, allow_patterns=[], local_files_only=True))
                here = _ggufs_in(folder)
                if _is_whole(folder) or ((best := _choose(here)) and _has_shards(best, here)):
                    return folder
            files = HfApi().list_repo_files(repo)
            if not (file := _choose(files)):
                return _download_safetensors(repo, files)
        if not file.endswith(".gguf"):
            raise BadInput(f"local/{source} is no GGUF file; name one, or local/<owner>/<repo>")
        _refuse_projector(Path(file).name)
        first, *_ = [hf_hub_download(repo, shard) for shard in _shards(file)]
        return Path(first)
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(
            f"local/{source} is no file here and cannot be had from the hub "
            f"({describe(error)[:120]}); check the name and the network"
        ) from error


def _download_safetensors(repo: str, files: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    from harness_search.models.local.convert import read_model

    if not any(file.endswith(".safetensors") and "/" not in file for file in files):
        raise BadInput(f"{repo} holds no GGUF or safetensors model; name a GGUF build of it")
    small = ["*.json", "*.jinja"]
    read_model(Path(snapshot_download(repo, allow_patterns=small, ignore_patterns="*/*")), repo)
    return Path(snapshot_download(repo, allow_patterns="*.safetensors", ignore_patterns="*/*"))


def _ggufs_in(folder: Path) -> list[str]:
    """Repositories keep the shards of one build in a folder of their own."""
    files = [*folder.glob("*.gguf"), *folder.glob("*/*.gguf")]
    return [file.relative_to(folder).as_posix() for file in files if file.is_file()]


def _choose(files: Collection[str]) -> str:
    """The best build among these files, or an empty name."""

    def rank(file: str) -> tuple[bool, int, int, str]:
        kind = next((at for at, k in enumerate(PREFERRED) if k in file.lower()), len(PREFERRED))
        return not _has_shards(file, files), kind, len(file), file

    ggufs = (file for file in files if file.endswith(".gguf"))
    return min((f for f in ggufs if not _NOT_A_MODEL.search(Path(f).name)), key=rank, default="")


def _refuse_projector(name: str) -> None:
    if "mmproj" in name.lower():
        raise BadInput(f"{name} is a vision projector; name the model's own GGUF file")


def _shards(name: str) -> list[str]:
    """All the parts of a file that is named `...-00002-of-00003.gguf`."""
    if not (shard := _SHARD.search(name)):
        return [name]
    stem, count = name[: shard.start()], shard[1]
    return [f"{stem}-{n:0{len(count)}}-of-{count}{shard[2]}" for n in range(1, int(count) + 1)]


def _has_shards(name: str, files: Collection[str]) -> bool:
    return all(shard in files for shard in _shards(name))


def _is_whole(folder: Path) -> bool:
    """Whether a download of safetensors got to its end."""
    weights = sorted(file.name for file in folder.glob("*.safetensors"))
    needed = ("config.json", "tokenizer.json", "tokenizer_config.json")
    return (
        bool(weights)
        and weights == _shards(weights[0])
        and all((folder / name).exists() for name in needed)
    )


def _converted(folder: Path) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    from harness_search.models.local.convert import VERSION, convert

    if not _is_whole(folder):
        raise BadInput(f"{folder} holds no GGUF file and no whole safetensors model; name one")
    files = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
    stamp = digest(VERSION, [(str(file.resolve()), file.stat().st_mtime_ns) for file in files])
    target = cached_assets_path("harness-search", "gguf") / f"{stamp}.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            print("Converting the model to 8-bit GGUF; this happens once.", file=sys.stderr)
            convert(folder, target.with_suffix(".partial"))
            target.with_suffix(".partial").replace(target)
    return target
