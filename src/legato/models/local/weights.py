"""The built-in models' weights: downloaded at a pinned revision, converted to GGUF once, and cached."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from legato._checks import needs_extra
from legato.errors import ModelError
from legato.models.local.conversion import SOURCE_FILES, convert_to_gguf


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


def gguf_path(name: str) -> Path:
    """The GGUF file of a built-in model. It appears under its name only when whole."""
    weights = BUILT_IN[name]
    path = _cache_folder() / f"{name}-{weights.revision[:12]}-q8_0.gguf"
    if path.exists():
        return path
    with needs_extra("local"):
        from filelock import FileLock
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            print(f"Downloading {weights.repository} ({weights.size}), once, for {path}", file=sys.stderr)
            folder = download(weights.repository, weights.revision, SOURCE_FILES, "local")
            partial = path.with_suffix(".partial")
            convert_to_gguf(folder, partial)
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
    depth_in_repository = files[0].count("/")
    return Path(paths[0]).parents[depth_in_repository]


def _cache_folder() -> Path:
    if chosen := os.environ.get("LEGATO_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "legato").expanduser()
