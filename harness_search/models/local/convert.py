"""Converts a SmolLM2 or SmolLM3 chat model to 8-bit GGUF, without torch."""

import json
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors import safe_open

from harness_search.common.data import Json
from harness_search.common.errors import BadInput

VERSION = 1
Q8 = gguf.GGMLQuantizationType.Q8_0
_PRE_TOKENIZERS: dict[tuple[object, ...], str] = {
    ("llama", "Digits", "ByteLevel"): "smollm",
    ("smollm3", "Split", "ByteLevel"): "smaug-bpe",
}
"""llama.cpp's name, by architecture and the steps that split text."""


def read_model(folder: Path, name: str) -> tuple[Json, Json, str]:
    """The config, tokenizer and chat template, if the model can be converted. Needs no weights."""
    config, tokenizer, settings = (
        _read_json(folder / f"{part}.json") for part in ("config", "tokenizer", "tokenizer_config")
    )
    file = folder / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else settings.get("chat_template")
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {"rope_type": "default"}
    # Anything else would convert without an error, and then talk nonsense.
    if (
        not _pre_tokenizer(config, tokenizer)
        or rope.get("rope_type") != "default"
        or config.get("quantization_config")
        or not isinstance(template, str)
    ):
        raise BadInput(
            f"only SmolLM2 and SmolLM3 chat models are converted from safetensors, and {name} is "
            "neither; name a GGUF build of it, as local/<owner>/<repo> or local/<file>.gguf"
        )
    return config, tokenizer, template


def _read_json(file: Path) -> Json:
    try:
        return dict(json.loads(file.read_bytes())) if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise BadInput(f"{file} is not a JSON object; download the model again") from error


def _pre_tokenizer(config: Json, tokenizer: Json) -> str:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ())
    return _PRE_TOKENIZERS.get((config.get("model_type"), *(step["type"] for step in steps)), "")


def convert(folder: Path, target: Path) -> None:
    config, tokenizer, template = read_model(folder, str(folder))
    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    _add_shape(writer, config)
    _add_tokenizer(writer, config, tokenizer, template)
    _add_weights(writer, config, folder)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def _add_tokenizer(writer: gguf.GGUFWriter, config: Json, tokenizer: Json, template: str) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = gguf.TokenType
    types = {t["content"]: kinds.CONTROL if t["special"] else kinds.USER_DEFINED for t in added}
    tokens = sorted(ids, key=ids.__getitem__)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer(config, tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, kinds.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def _add_weights(writer: gguf.GGUFWriter, config: Json, folder: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for file in sorted(folder.glob("*.safetensors")):
        with safe_open(file, "numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118  (it is not a mapping)
                weights = tensors.get_tensor(name).astype(np.float32)
                if count := heads.get(name.split(".")[-2]):
                    # llama.cpp rotates neighbouring rows; the hub's models rotate two halves.
                    halves = weights.reshape(count, 2, -1, weights.shape[1])
                    weights = halves.swapaxes(1, 2).reshape(weights.shape)
                renamed = str(names.get_name(name, try_suffixes=(".weight",)))
                if weights.ndim == 1:
                    writer.add_tensor(renamed, weights)
                else:
                    writer.add_tensor(renamed, gguf.quants.quantize(weights, Q8), raw_dtype=Q8)
