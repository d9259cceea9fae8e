"""The built-in models' weights: downloaded at a pinned revision, converted to GGUF once, and cached."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from legato._checks import needs_extra
from legato.errors import ModelError


@dataclass(frozen=True)
class Weights:
    """A Llama-architecture model on huggingface.co."""

    repository: str
    revision: str
    size: str


BUILT_IN = {
    "smollm2-1.7b": Weights(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674", "3.4 GB"
    ),
    "smollm2-135m": Weights(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac", "270 MB"
    ),
}
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def gguf_path(name: str) -> Path:
    """The GGUF file of a built-in model. It appears under its name only when whole."""
    weights = BUILT_IN[name]
    cache = Path(os.environ.get("LEGATO_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "legato"))
    path = cache.expanduser() / f"{name}-{weights.revision[:12]}-q8_0.gguf"
    if path.exists():
        return path
    with needs_extra("local"):
        from filelock import FileLock
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            print(f"Downloading {weights.repository} ({weights.size}), once, for {path}", file=sys.stderr)
            folder = download(weights.repository, weights.revision, _FILES, "local")
            _convert(folder, partial := path.with_suffix(".partial"))
            partial.replace(path)
    return path


def download(repository: str, revision: str, files: tuple[str, ...], extra: str) -> Path:
    """The folder with these files of a repository, fetched with a progress bar unless they are cached."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with needs_extra(extra):
        from huggingface_hub import hf_hub_download
    try:
        paths = [hf_hub_download(repository, file, revision=revision) for file in files]
    except Exception as error:
        raise ModelError(
            f"Could not download {repository} from huggingface.co ({type(error).__name__}). "
            "Check the network and the disk, and try again."
        ) from error
    return Path(paths[0]).parents[files[0].count("/")]


def _convert(folder: Path, target: Path) -> None:
    with needs_extra("local"):
        import gguf
        import numpy as np
        from tqdm import tqdm

    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in _FILES[:3])
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _describe(writer, config, tokenizer, chat["chat_template"])
    raw = np.memmap(folder / "model.safetensors", np.uint8, "r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    tensors = json.loads(raw[8:start].tobytes())
    tensors.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, entry in tqdm(tensors.items(), "Converting", leave=False, disable=None):
        first, last = entry["data_offsets"]
        bfloat16 = np.asarray(raw[start + first : start + last]).view(np.uint16)
        tensor = (bfloat16.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp interleaves the halves of the rotary embedding
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        gguf_name = str(names.get_name(name, try_suffixes=(".weight",)))
        if tensor.ndim == 1:
            writer.add_tensor(gguf_name, tensor)
        else:
            writer.add_tensor(gguf_name, gguf.quants.quantize(tensor, q8), raw_dtype=q8)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: Any, config: dict[str, Any], tokenizer: dict[str, Any], template: str) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    normal, control = 1, 3
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([control if index in special else normal for index in range(len(vocabulary))])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)
