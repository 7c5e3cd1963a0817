"""Runs a BERT encoder from safetensors, for a model that has no ONNX build."""

from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from harness_search.common.data import Json
from harness_search.models.embeddings import Vectors
from harness_search.models.embeddings.threads import one_thread


def is_bert(config: Json) -> bool:
    """Anything else might run without an error, and give nonsense."""
    positions = config.get("position_embedding_type", "absolute")
    kind = config.get("model_type"), config.get("hidden_act"), positions
    return kind == ("bert", "gelu", "absolute")


class Bert:
    def __init__(self, file: Path, config: Json) -> None:
        self._config = config
        self._weights = {
            name.removeprefix("bert."): tensor.astype(np.float32, copy=False)
            for name, tensor in load_file(file).items()
        }

    def __call__(self, ids: list[int]) -> Vectors:
        """A vector for each token."""
        weights = self._weights
        states = (
            weights["embeddings.word_embeddings.weight"][ids]
            + weights["embeddings.position_embeddings.weight"][: len(ids)]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        states = self._norm("embeddings", states.T)  # a column for each token multiplies faster
        with one_thread():
            for number in range(self._config["num_hidden_layers"]):
                states = self._layer(f"encoder.layer.{number}", states)
        return states.T

    def _layer(self, name: str, states: Vectors) -> Vectors:
        by_head = self._config["num_attention_heads"], -1, states.shape[1]
        query, key, value = (
            self._dense(f"{name}.attention.self.{part}", states).reshape(by_head)
            for part in ("query", "key", "value")
        )
        scores = key.swapaxes(1, 2) @ query / key.shape[1] ** 0.5
        shares = np.exp(scores - scores.max(axis=1, keepdims=True))
        attended = (value @ (shares / shares.sum(axis=1, keepdims=True))).reshape(states.shape)
        states = self._output(f"{name}.attention.output", attended, states)
        inner = _gelu(self._dense(f"{name}.intermediate.dense", states))
        return self._output(f"{name}.output", inner, states)

    def _output(self, name: str, states: Vectors, residual: Vectors) -> Vectors:
        return self._norm(name, self._dense(f"{name}.dense", states) + residual)

    def _dense(self, name: str, states: Vectors) -> Vectors:
        weight, bias = (self._weights[f"{name}.{part}"] for part in ("weight", "bias"))
        return np.asarray(weight @ states + bias[:, None])

    def _norm(self, name: str, states: Vectors) -> Vectors:
        scale, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        centred = states - states.mean(axis=0)
        spread = np.sqrt((centred * centred).mean(axis=0) + self._config["layer_norm_eps"])
        return np.asarray(centred / spread * scale[:, None] + bias[:, None])


def _gelu(x: Vectors) -> Vectors:
    """The usual approximation, which is within 0.001 and several times as fast."""
    return np.asarray(0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.03567741 * x * x))))
