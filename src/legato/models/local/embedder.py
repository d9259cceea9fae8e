"""The embedded embedder: all-MiniLM-L6-v2, quantised, on ONNX Runtime."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

from legato._checks import needs_extra
from legato._json import well_formed
from legato.models.local.weights import download

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER_FILE = "tokenizer.json"
_MODEL_FILE = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256
_loading = threading.Lock()


@functools.cache
def _load() -> tuple[Any, Any]:
    """The tokenizer and the model. Neither library has type annotations."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Telemetry is on by default, and this is read at import.
    with needs_extra("recall"):
        import onnxruntime
        from tokenizers import Tokenizer
    folder = download(_REPOSITORY, _REVISION, (_TOKENIZER_FILE, _MODEL_FILE), "recall")
    tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER_FILE))
    tokenizer.enable_truncation(_MAX_TOKENS)
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Further threads would spin between requests.
    return tokenizer, onnxruntime.InferenceSession(folder / _MODEL_FILE, options, ["CPUExecutionProvider"])


class LocalEmbedder:
    """A 23 MB model, downloaded at first use."""

    name = "local/all-MiniLM-L6-v2"
    english_only = True

    def embed(self, texts: list[str]) -> list[Any]:
        """Embed the texts one at a time. In a quantised batch, a text's vector would depend on the texts beside it."""
        import numpy as np

        with _loading:
            tokenizer, model = _load()
        vectors = []
        for text in texts:
            ids = np.array([tokenizer.encode(well_formed(text)).ids], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            token_vectors = model.run(None, inputs)[0][0]
            vectors.append(token_vectors.mean(axis=0))
        return vectors
