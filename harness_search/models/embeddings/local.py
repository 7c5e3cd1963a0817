"""An embedding model that runs in this process, on the CPU."""

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np

from harness_search.common.data import digest
from harness_search.common.errors import describe
from harness_search.models.embeddings import Vectors
from harness_search.models.embeddings.bert import Bert
from harness_search.models.embeddings.calls import EmbeddingUnavailable
from harness_search.models.embeddings.files import SETTINGS, find_model, settings_in
from harness_search.models.embeddings.stored import stored_or_computed

VERSION = 1
MOST_TOKENS = 512
REMEMBERED = 10_000
"""Vectors of requests, in memory."""
MANY = 64
TELL_EVERY = 10_000
_loading: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def embed_locally(name: str, texts: Sequence[str], *, keep: bool) -> Vectors:
    try:
        with _loading[name]:
            encoder = load(name)
        return encoder.embed(texts, keep=keep)
    except EmbeddingUnavailable:
        raise
    except Exception as error:  # the libraries that read its files raise no narrower kind
        raise EmbeddingUnavailable(
            f"the embedding model {name} does not run ({describe(error)[:150]}); download it "
            "again, or name another"
        ) from error


class Encoder:
    def __init__(self, folder: Path, weights: Path) -> None:
        from tokenizers import Tokenizer

        files = [file.resolve() for file in (weights, *map(folder.joinpath, SETTINGS))]
        stamps = [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()]
        self._stamp = digest(VERSION, stamps)
        config, pooling = (settings_in(folder, f"{at}config.json") for at in ("", "1_Pooling/"))
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        wanted = settings_in(folder, "sentence_bert_config.json").get("max_seq_length")
        wanted = wanted or (self._tokenizer.truncation or {}).get("max_length", MOST_TOKENS)
        positions = config.get("max_position_embeddings", MOST_TOKENS)
        self._tokenizer.enable_truncation(min(wanted, positions, MOST_TOKENS))
        self._pooled = slice(None)
        if pooling.get("pooling_mode_cls_token"):
            self._pooled = slice(1)
        elif pooling.get("pooling_mode_lasttoken"):
            self._pooled = slice(-1, None)
        self._run = _onnx(weights) if weights.suffix == ".onnx" else Bert(weights, config)
        self._remembered = lru_cache(REMEMBERED)(self._vector)

    def embed(self, texts: Sequence[str], *, keep: bool) -> Vectors:
        done = 0

        def compute(some: Sequence[str]) -> Vectors:
            nonlocal done
            if done // TELL_EVERY < (done := done + len(some)) // TELL_EVERY:
                print(f"Embedded {done:,} of up to {len(texts):,} texts.", file=sys.stderr)
            if len(some) < MANY:
                return np.array([self._remembered(text) for text in some])
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return np.array(list(pool.map(self._remembered, some)))

        return stored_or_computed(self._stamp, texts, compute, keep=keep)

    def _vector(self, text: str) -> Vectors:
        """Each text runs alone, so that no other can change its rounding."""
        states = np.atleast_2d(self._run(self._tokenizer.encode(text).ids or [0]))
        mean = states[self._pooled].mean(axis=0, dtype=np.float32)
        return np.asarray(mean / (np.linalg.norm(mean) or 1))


@lru_cache(4)
def load(name: str) -> Encoder:
    return Encoder(*find_model(name))


def _onnx(file: Path) -> Callable[[list[int]], Vectors]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]
    outputs = [one.name for one in session.get_outputs()]
    output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def run(tokens: list[int]) -> Vectors:
        ids = np.array([tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return np.asarray(session.run([output], {name: inputs[name] for name in names})[0][0])

    return run
