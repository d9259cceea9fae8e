"""From the bytes of a file that a person saved to its text."""

from __future__ import annotations


def decode_text(data: bytes) -> str:
    """The text, without a byte order mark, and with its line ends as they are. Raises `ValueError` if it is not text.

    The encoding is whichever of those in use today fits the bytes best, such as UTF-8 or a Windows code page.
    """
    import chardet

    encoding = chardet.detect(
        data.replace(b"\x1b[", b" ["),  # A terminal's colours, as in a log, would count as binary data.
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # DOS and mainframe code pages would win on short texts.
        max_bytes=len(data) + 1,  # The only accent of a file may be in its last line.
        prefer_superset=True,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise ValueError("it is not text in any known encoding")
    return data.decode(encoding)
