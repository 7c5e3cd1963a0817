"""Finds the files of a `local/` embedding model, downloading where needed."""

import json
import sys
from contextlib import suppress
from pathlib import Path

from harness_search.common.data import Json
from harness_search.common.errors import describe
from harness_search.models.embeddings.bert import is_bert
from harness_search.models.embeddings.calls import EmbeddingUnavailable
from harness_search.models.model import LOCAL

WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
SETTINGS = ("config.json", "tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json")
HUB_TIMEOUT_S = 10


def find_model(name: str) -> tuple[Path, Path]:
    """Its folder, and the file of its weights."""
    source = name.removeprefix(LOCAL)
    folders = (Path(source).expanduser(), Path("/") / source)  # `local/models/x` for `/models/x`
    folder = next(filter(Path.is_dir, folders), None) or _download(source)
    if not (weights := _weights_in(folder)):
        raise EmbeddingUnavailable(
            f"{name} is no embedding model that can run here; name one that has tokenizer.json, "
            "and onnx/model.onnx or a BERT's model.safetensors"
        )
    return folder, weights


def settings_in(folder: Path, name: str) -> Json:
    file = folder / name
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _weights_in(folder: Path) -> Path | None:
    files = (folder / name for name in WEIGHTS if _can_run(name, folder))
    return next(filter(Path.is_file, files), None)


def _can_run(weights: str, folder: Path) -> bool:
    is_known = weights.endswith(".onnx") or is_bert(settings_in(folder, "config.json"))
    return is_known and (folder / "tokenizer.json").is_file()


def _download(repo: str) -> Path:
    """The weights come last, so a folder that has them is whole."""
    from huggingface_hub import HfApi, hf_hub_download, snapshot_download

    with suppress(OSError, ValueError):  # a model that is here needs no network
        folder = Path(snapshot_download(repo, allow_patterns=[], local_files_only=True))
        if _weights_in(folder):
            return folder
    try:
        listed = HfApi().model_info(repo, timeout=HUB_TIMEOUT_S).siblings or ()  # it tries once
        files = {file.rfilename for file in listed}
        folder = Path(hf_hub_download(repo, SETTINGS[0])).parent
        for name in files.intersection(SETTINGS[1:]):
            hf_hub_download(repo, name)
        if weights := next((one for one in WEIGHTS if one in files and _can_run(one, folder)), ""):
            print(f"Downloading the embedding model {repo}; this happens once.", file=sys.stderr)
            for name in filter(files.__contains__, (f"{weights}_data", weights)):
                hf_hub_download(repo, name)
        return folder
    except Exception as error:
        raise EmbeddingUnavailable(
            f"the embedding model {LOCAL}{repo} is no folder here and cannot be had from the hub "
            f"({describe(error)[:100]}); check the name and the network"
        ) from error
