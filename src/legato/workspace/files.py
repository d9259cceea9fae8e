"""The file tools. Each method's docstring is what the model reads about that tool."""

from __future__ import annotations

from legato.errors import ToolError
from legato.messages import File
from legato.workspace.content import as_image, check_at_least, decode_text, page_of_list, page_of_text
from legato.workspace.edits import replace_once
from legato.workspace.outputs import OUTPUT_PREFIX, Outputs
from legato.workspace.root import Root
from legato.workspace.search import Search
from legato.workspace.turns import in_turn, wait_for_turn


class Files:
    """The files under a root, as tools."""

    def __init__(self, root: Root, outputs: Outputs, *, max_chars: int, grep_timeout: float) -> None:
        self._root = root
        self._outputs = outputs
        self._max_chars = max_chars
        self._grep_timeout = grep_timeout

    async def list_files(self, path: str = ".", depth: int = 2, offset: int = 0) -> str:
        """List the files and folders under a folder. A folder's name ends with a slash.

        Args:
            path: The folder, relative to the root.
            depth: How many levels to show.
            offset: How many entries to skip.
        """
        check_at_least(1, depth=depth)

        def list_page() -> str:
            entries = self._root.walk(self._root.resolve(path), depth=depth)
            return page_of_list(entries, offset=offset, max_chars=self._max_chars, via="list_files") or "No entries."

        return await in_turn(self._root.folder, list_page)

    async def read_file(self, path: str, offset: int = 1, limit: int | None = None, column: int = 1) -> str | File:
        """Read a text file, or look at a PNG, JPEG, GIF or WebP image.

        Args:
            path: The file, relative to the root.
            offset: The first line to show, counted from 1.
            limit: The most lines to show.
            column: The character at which to start in the first line, for a line that was cut.
        """

        def read() -> str | File:
            if path.startswith(OUTPUT_PREFIX):
                text = self._outputs.get(path)
            else:
                resolved = self._root.resolve(path)
                content = self._root.read(resolved)
                if image := as_image(resolved, content):
                    return image
                text = decode_text(resolved, content)
            return page_of_text(
                text, offset=offset, column=column, limit=limit, max_chars=self._max_chars, via="read_file"
            )

        return await in_turn(self._root.folder, read)

    async def grep(
        self, pattern: str, path: str = ".", glob: str | None = None, ignore_case: bool = False, offset: int = 0
    ) -> str:
        """Find the lines of text files that match a pattern. Each result is `path:line number:text`.

        Args:
            pattern: A Python regular expression, matched against each line.
            path: The folder or file to search, relative to the root.
            glob: Search only files whose name or path matches this, such as `*.py`.
            ignore_case: Match letters in either case.
            offset: How many results to skip.
        """
        await wait_for_turn(self._root.folder)
        search = Search(self._root, pattern, glob=glob, ignore_case=ignore_case, timeout=self._grep_timeout)
        return await search.run(path, offset=offset, max_chars=self._max_chars)

    async def write_file(self, path: str, content: str) -> str:
        """Create a text file, or replace all of a file's content. Missing folders are created.

        Args:
            path: The file, relative to the root.
            content: The whole text of the file.
        """

        def write() -> str:
            if path.endswith("/"):
                raise ToolError(f"{path!r} names a folder. Give the path of a file, and its folders are created.")
            resolved = self._root.resolve(path)
            encoded = _encode(content)
            self._root.write(resolved, encoded)
            return f"Wrote {len(encoded):,} bytes to {resolved}."

        return await in_turn(self._root.folder, write)

    async def edit_file(self, path: str, old_string: str, new_string: str) -> str:
        """Replace one passage of a text file.

        Args:
            path: The file, relative to the root.
            old_string: The passage, exactly as it stands in the file. It must occur exactly once.
            new_string: The text to put in its place.
        """

        def edit() -> str:
            resolved = self._root.resolve(path)
            text = decode_text(resolved, self._root.read(resolved))
            self._root.write(resolved, _encode(replace_once(text, old_string, new_string)))
            return f"Edited {resolved}."

        return await in_turn(self._root.folder, edit)

    async def delete_file(self, path: str, recursive: bool = False) -> str:
        """Delete a file or an empty folder. For a link, the link is deleted and its target stays.

        Args:
            path: What to delete, relative to the root.
            recursive: Delete a folder together with everything in it.
        """

        def delete() -> str:
            resolved = self._root.resolve(path, follow_last_link=False)
            self._root.delete(resolved, recursive=recursive)
            return f"Deleted {resolved}."

        return await in_turn(self._root.folder, delete)


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"The text cannot be saved as UTF-8: it has the character {text[error.start]!a}.") from error
