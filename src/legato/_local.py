"""The folder, in the working directory, for what Legato keeps when it is given no other place."""

from pathlib import Path

FOLDER = Path(".legato")


def local_folder() -> Path:
    """The folder, which is made if need be, and kept out of Git. Raises `OSError`."""
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / ".gitignore").write_text("*\n")
    return FOLDER
