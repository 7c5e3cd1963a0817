"""Texts as vectors of length 1, which are close where the meanings are."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Vectors = NDArray[np.float32]

ENGLISH = "local/Xenova/all-MiniLM-L6-v2"
_known: dict[tuple[str, str], Vectors] = {}


class EmbeddingUnavailable(Exception):
    """The model cannot be fetched or reached. The message says why, in one line."""


def default_embedding_model(texts: Sequence[str]) -> str:
    return ENGLISH


def embed(model: str, texts: Sequence[str]) -> Vectors:
    """One row for each text. Raises EmbeddingUnavailable."""
    try:
        tokenizer, session = _load(model.removeprefix("local/"))
    except OSError as error:
        raise EmbeddingUnavailable(f"{model} cannot be had from the hub") from error
    for text in texts:
        if (model, text) not in _known:
            ids = np.array([tokenizer.encode(text).ids])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            mean = session.run(None, inputs)[0][0].mean(axis=0)
            _known[model, text] = mean / np.linalg.norm(mean)
    return np.stack([_known[model, text] for text in texts])


@cache
def _load(repository: str) -> tuple[Any, Any]:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    file = hf_hub_download(repository, "onnx/model.onnx")
    return tokenizer, onnxruntime.InferenceSession(file, options)
