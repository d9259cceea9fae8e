"""Picture files, and the pictures inside other files."""

from __future__ import annotations

import io
from collections.abc import Iterable
from functools import partial

from PIL import Image, ImageOps

from legato.knowledge.content import Content, Section, join
from legato.knowledge.reading.job import UNREAD_PICTURES, Job, UnreadableError
from legato.knowledge.reading.ocr import LONGEST_SIDE

_FORMATS = ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF"]  # Pillow would hand some others to outside programs.
_LESS_THAN_A_PARAGRAPH = 100  # characters
_LARGEST_ICON = 300  # pixels


def read_picture(data: bytes, job: Job) -> Content:
    """The text in a picture, or in each page of a TIFF."""
    picture = _open(data)
    count = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
    pages: list[Content] = []
    for index in range(count):
        text = job.scans.read(partial(_as_shown, picture, index))
        if text is None and not pages:
            raise UnreadableError(f"is a picture. {job.scans.advice}")
        if text is None:
            job.warn(f"was read only up to page {index} of {count}. {job.scans.advice}")
            break
        pages.append(Content(text, (Section(0, page=index + 1 if count > 1 else None),)))
    return join(pages)


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def _as_shown(picture: Image.Image, frame: int) -> Image.Image:
    """Turned as the camera noted, and on white where it is transparent."""
    picture.seek(frame)
    shown = ImageOps.exif_transpose(picture).convert("RGBA")
    shown.thumbnail((LONGEST_SIDE, 4 * LONGEST_SIDE))
    return Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown).convert("RGB")


def read_inner_pictures(pictures: Iterable[bytes], text: str, job: Job) -> str:
    """The text in the pictures of a document or a slide, if it has hardly any `text` of its own, as a scan has."""
    found = []
    for data in dict.fromkeys(pictures):
        try:
            if len(text) < _LESS_THAN_A_PARAGRAPH and max(_open(data).size) > _LARGEST_ICON:
                found.append(read_picture(data, job).text)
            else:
                job.warn(UNREAD_PICTURES)
        except UnreadableError:
            job.warn(f"has pictures that were not read. {job.scans.advice}")
        except OSError:
            job.warn("has a picture that is damaged, or is of an unknown kind.")
    return "\n\n".join(filter(None, found))


def with_pictures(text: str, pictures: list[bytes], job: Job) -> str:
    """A document's text, and after it any text of its pictures. A document that is an unread scan is refused."""
    whole = f"{text}\n\n{read_inner_pictures(pictures, text, job)}".strip()
    if not whole and pictures and job.scans.has_unread:
        raise UnreadableError(f"has pictures and no text, as if it was scanned. {job.scans.advice}")
    return whole
