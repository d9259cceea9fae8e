"""The embedded embedder: all-MiniLM-L6-v2, quantised, on ONNX Runtime."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

from legato._checks import needs_extra
from legato._json import well_formed
from legato.models.local.weights import download

_REPOSITORY, _REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_loading = threading.Lock()


@functools.cache
def _load() -> tuple[Any, Any]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and is read at import
    with needs_extra("recall"):
        import onnxruntime
        from tokenizers import Tokenizer
    folder = download(_REPOSITORY, _REVISION, _FILES, "recall")
    tokenizer = Tokenizer.from_file(str(folder / _FILES[0]))
    tokenizer.enable_truncation(256)
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its other threads would spin between requests
    return tokenizer, onnxruntime.InferenceSession(folder / _FILES[1], options, ["CPUExecutionProvider"])


class LocalEmbedder:
    """A 23 MB model, downloaded at first use."""

    name = "local/all-MiniLM-L6-v2"
    english_only = True

    def embed(self, texts: list[str]) -> list[Any]:
        """One at a time: in a quantised batch, a text's vector would depend on the texts beside it."""
        import numpy as np

        with _loading:
            tokenizer, model = _load()
        vectors = []
        for text in texts:
            ids = np.array([tokenizer.encode(well_formed(text)).ids], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors.append(model.run(None, inputs)[0][0].mean(0))
        return vectors
