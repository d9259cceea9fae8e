"""Converting a Llama-architecture model from safetensors in bfloat16 to GGUF in 8 bits."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from legato._checks import needs_extra
from legato.models.wire import Json

if TYPE_CHECKING:
    import numpy as np
    from gguf import GGUFWriter
    from numpy.typing import NDArray

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")

_HEADER_LENGTH_BYTES = 8
_NORMAL_TOKEN = 1
_CONTROL_TOKEN = 3


def convert_to_gguf(folder: Path, target: Path) -> None:
    """Write the model whose `SOURCE_FILES` are in `folder` to `target`."""
    with needs_extra("local"):
        import gguf

    config = _read_json(folder / "config.json")
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    _describe_model(writer, config)
    _describe_tokenizer(writer, config, _read_json(folder / "tokenizer.json"))
    writer.add_chat_template(_read_json(folder / "tokenizer_config.json")["chat_template"])
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads_by_projection = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    eight_bits = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in _read_tensors(folder / "model.safetensors"):
        projection = name.split(".")[-2]
        if projection in heads_by_projection:
            tensor = _interleave_halves(tensor, heads_by_projection[projection])
        gguf_name = str(gguf_names.get_name(name, try_suffixes=(".weight",)))
        if tensor.ndim == 1:
            writer.add_tensor(gguf_name, tensor)
        else:
            writer.add_tensor(gguf_name, gguf.quants.quantize(tensor, eight_bits), raw_dtype=eight_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read_json(path: Path) -> Json:
    document: Json = json.loads(path.read_bytes())
    return document


def _read_tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """A safetensors file has its header's length, then the header as JSON, and then the tensors' bytes."""
    with needs_extra("local"):
        import numpy as np
        from tqdm import tqdm

    raw = np.memmap(path, np.uint8, "r")
    header_length = int.from_bytes(raw[:_HEADER_LENGTH_BYTES].tobytes(), "little")
    data_start = _HEADER_LENGTH_BYTES + header_length
    header = json.loads(raw[_HEADER_LENGTH_BYTES:data_start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in tqdm(header.items(), "Converting", leave=False, disable=None):
        start, end = entry["data_offsets"]
        bfloat16 = np.asarray(raw[data_start + start : data_start + end]).view(np.uint16)
        float32 = (bfloat16.astype(np.uint32) << 16).view(np.float32)  # A bfloat16 is the top half of a float32.
        yield name, float32.reshape(entry["shape"])


def _interleave_halves(tensor: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp interleaves the two halves of each head's rotary embedding."""
    halves = tensor.reshape(heads, 2, -1, tensor.shape[1])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def _describe_model(writer: GGUFWriter, config: Json) -> None:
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


def _describe_tokenizer(writer: GGUFWriter, config: Json, tokenizer: Json) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    merges = tokenizer["model"]["merges"]
    special_ids = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    token_types = [_CONTROL_TOKEN if index in special_ids else _NORMAL_TOKEN for index in range(len(vocabulary))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(token_types)
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
