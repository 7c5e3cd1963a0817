"""Finds the GGUF file for `local/<source>`, downloading and converting where needed."""

import sys
from pathlib import Path

from harness_search.core.data import digest
from harness_search.core.errors import BadInput, describe

PREFERRED = ("q8_0", "q4_k_m", "q4_0")


def find_gguf(source: str) -> Path:
    path = Path(source).expanduser()
    if not path.exists() and (Path("/") / path).exists():  # `local/models/x.gguf` for `/models/...`
        path = Path("/") / path
    if not path.exists():
        path = _download(source)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise BadInput(f"{path} is not a GGUF file; name one, or a model's folder")
        return path
    if files := sorted(str(file) for file in path.glob("*.gguf")):
        return Path(_preferred(files))
    return _converted(path)


def _download(source: str) -> Path:
    from huggingface_hub import HfApi, hf_hub_download, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    owner, name, file = [*source.split("/", 2), "", ""][:3]
    repo = f"{owner}/{name}"
    try:
        if file:
            return Path(hf_hub_download(repo, file))
        try:  # a model that is here already needs no network
            folder = Path(snapshot_download(repo, allow_patterns=[], local_files_only=True))
            if any(folder.glob("*.gguf")) or _is_whole(folder):
                return folder
        except LocalEntryNotFoundError:
            pass
        files = HfApi().list_repo_files(repo)
        if ggufs := [file for file in files if file.endswith(".gguf") and "mmproj" not in file]:
            return Path(hf_hub_download(repo, _preferred(ggufs)))
        wanted = ["*.json", "*.jinja", "*.safetensors"]
        return Path(snapshot_download(repo, allow_patterns=wanted, ignore_patterns="*/*"))
    except Exception as error:
        raise BadInput(
            f"local/{source} is no file here and cannot be had from the hub "
            f"({describe(error)[:120]}); check the name and the network"
        ) from error


def _is_whole(folder: Path) -> bool:
    """Whether an earlier download got to its end. Shards are named `...-of-00003`."""
    weights = list(folder.glob("*.safetensors"))
    _, sharded, count = weights[0].stem.rpartition("-of-") if weights else ("", "", "")
    needed = ("config.json", "tokenizer.json", "tokenizer_config.json")
    return len(weights) == (int(count) if sharded else 1) and all(
        (folder / name).exists() for name in needed
    )


def _preferred(files: list[str]) -> str:
    return next((file for kind in PREFERRED for file in files if kind in file.lower()), files[0])


def _converted(folder: Path) -> Path:
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    from harness_search.models.convert import VERSION, convert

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
