"""Files as Converse's blocks, and Converse's limits on them."""

from __future__ import annotations

import re

from legato.messages import File
from legato.messages.parts import file_text
from legato.models.wire import Json

# For each media type, the kind of block and Converse's name for the format.
FORMATS = {
    "image/gif": ("image", "gif"),
    "image/jpeg": ("image", "jpeg"),
    "image/png": ("image", "png"),
    "image/webp": ("image", "webp"),
    "application/msword": ("document", "doc"),
    "application/pdf": ("document", "pdf"),
    "application/vnd.ms-excel": ("document", "xls"),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ("document", "xlsx"),
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ("document", "docx"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
    "text/markdown": ("document", "md"),
    "text/plain": ("document", "txt"),
    "video/3gpp": ("video", "three_gp"),
    "video/mp4": ("video", "mp4"),
    "video/mpeg": ("video", "mpeg"),
    "video/quicktime": ("video", "mov"),
    "video/webm": ("video", "webm"),
    "video/x-flv": ("video", "flv"),
    "video/x-matroska": ("video", "mkv"),
    "video/x-ms-wmv": ("video", "wmv"),
}
# Bedrock counts the files of the whole request, so a long thread would reach these limits and stay there.
_MAX_DOCUMENTS = 5
_MAX_IMAGES_AND_DOCUMENTS = 20


def encode_file(file: File) -> Json:
    """The block for a file. A text file goes as text, which every model reads and which counts toward no limit."""
    text = file_text(file)
    if text is not None:
        return {"text": text if text.strip() else "(empty)"}
    kind, file_format = FORMATS[file.media_type]
    source = {"s3Location": {"uri": file.url}} if file.url else {"bytes": file.data}
    block = {"format": file_format, "source": source}
    if kind == "document":
        block["name"] = _document_name(file.filename or "")
    return {kind: block}


def _document_name(filename: str) -> str:
    words = re.findall(r"[A-Za-z0-9()\[\]-]+", filename)
    return " ".join(words)[:180].strip() or "document"


def fit_files(turns: list[Json], model_name: str, warnings: list[str]) -> list[Json]:
    """The turns with no more files than Converse takes, and with a name of its own for each document."""
    if not _find_blocks(turns, "document") and len(_find_blocks(turns, "image")) <= _MAX_IMAGES_AND_DOCUMENTS:
        return turns
    turns = [_copy_blocks(turn) for turn in turns]
    _make_names_unique(_find_blocks(turns, "document"))
    left_out = _keep_latest(_find_blocks(turns, "document"), _MAX_DOCUMENTS)
    room_for_images = _MAX_IMAGES_AND_DOCUMENTS - len(_find_blocks(turns, "document"))
    left_out += _keep_latest(_find_blocks(turns, "image"), room_for_images)
    if left_out:
        warnings.append(
            f"{model_name} takes {_MAX_IMAGES_AND_DOCUMENTS} files in a request, of which {_MAX_DOCUMENTS} may be "
            "documents, so it got a note in place of each earlier file."
        )
    return turns


def _find_blocks(holders: list[Json], kind: str) -> list[Json]:
    """The blocks of one kind in some turns, including those inside tool results."""
    found = []
    for holder in holders:
        for block in holder["content"]:
            if kind in block:
                found.append(block)
            elif "toolResult" in block:
                found += _find_blocks([block["toolResult"]], kind)
    return found


def _copy_blocks(holder: Json) -> Json:
    """A turn or a tool result whose blocks may be changed. The run's later requests reuse the original."""
    blocks = []
    for block in holder["content"]:
        blocks.append({"toolResult": _copy_blocks(block["toolResult"])} if "toolResult" in block else dict(block))
    return holder | {"content": blocks}


def _make_names_unique(documents: list[Json]) -> None:
    taken = set()
    for block in documents:
        name = stem = block["document"]["name"]
        number = 1
        while name in taken:
            number += 1
            name = f"{stem} ({number})"
        taken.add(name)
        block["document"] = block["document"] | {"name": name}


def _keep_latest(blocks: list[Json], limit: int) -> int:
    """Turn all but the last `limit` blocks into notes, and return how many were changed."""
    surplus = blocks[:-limit]
    for block in surplus:
        kind, file = block.popitem()
        block["text"] = f"[An earlier file ({file.get('name', kind)}) is left out here, because there are too many.]"
    return len(surplus)
