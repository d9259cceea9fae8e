"""Skills: folders of instructions that the model loads when a task calls for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from legato._checks import as_list
from legato.errors import ConfigError, ToolError
from legato.messages import File
from legato.tools import Tool
from legato.workspace.content import MAX_FILE_BYTES, as_image, decode_text, page_of_list, page_of_text
from legato.workspace.root import SKIPPED_FOLDERS, PathLike, Root, parse_path
from legato.workspace.skill_format import SkillFile, parse_skill_file

__all__ = ["skill_tools"]

_MAX_DEPTH = 4  # of a skill's folder below the folder that was given
_MAX_PAGE_CHARS = 60_000  # instructions are meant to be read whole, so pages are longer than a workspace's
_MAX_LISTING_CHARS = 5_000


def skill_tools(paths: PathLike | Sequence[PathLike]) -> list[Tool]:
    """The tools `skill` and `skill_read`, for the skills in a folder or a list of folders.

    Each folder is a skill, or has skills below it. The tools carry the list of skills for the system prompt, and a
    warning for each skill that is flawed or was left out. If no skill can be loaded, `ConfigError` says why.
    """
    folders = [parse_path("The skills folder", path) for path in as_list(paths)]
    if not folders:
        return []
    library = _Library()
    for folder in folders:
        library.add_folder(folder)
    if not library.skills:
        raise ConfigError(" ".join(["No skill could be loaded.", *library.warnings]))
    tools = [Tool(execute=method, idempotent=True) for method in (library.skill, library.skill_read)]
    for tool in tools:
        tool.instructions = library.describe()
        tool.warnings = tuple(library.warnings)
    return tools


def _find_skill_files(folder: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    """The SKILL.md of `folder`, or else those below it. Links are followed, since installers link skills into place."""
    children = sorted(folder.iterdir())
    for child in children:
        if child.name.lower() == "skill.md":
            yield child
            return
    for child in children:
        if depth > 0 and child.name not in SKIPPED_FOLDERS and child.is_dir():
            yield from _find_skill_files(child, depth - 1)


@dataclass(frozen=True, slots=True)
class _Skill:
    root: Root
    file_name: str
    file: SkillFile


class _Library:
    """The loaded skills. The docstrings of `skill` and `skill_read` are what the model reads about those tools."""

    def __init__(self) -> None:
        self.skills: dict[str, _Skill] = {}
        self.warnings: list[str] = []
        self._seen: set[Path] = set()

    def add_folder(self, folder: Path) -> None:
        if folder.name.lower() == "skill.md":
            folder = folder.parent
        try:
            paths = list(_find_skill_files(folder))
        except OSError as error:
            raise ConfigError(f"Cannot look for skills in {error.filename}: {error.strerror}.") from error
        if not paths:
            self.warnings.append(f"There is no SKILL.md in {folder}, or up to {_MAX_DEPTH} folders below it.")
        for path in paths:
            try:
                self._add_skill(path)
            except (ConfigError, ToolError) as error:
                self.warnings.append(f"The skill {path} was not loaded. {error}")

    def _add_skill(self, path: Path) -> None:
        root = Root(path.parent, max_file_bytes=MAX_FILE_BYTES)
        if root.folder in self._seen:
            return
        self._seen.add(root.folder)
        resolved = root.resolve(path.name)
        file = parse_skill_file(decode_text(resolved, root.read(resolved)), folder_name=path.parent.name)
        key = file.name.casefold()
        if key in self.skills:
            raise ConfigError(f"The skill in {self.skills[key].root.folder} already has the name {file.name!r}.")
        self.skills[key] = _Skill(root=root, file_name=path.name, file=file)
        if file.flaws:
            self.warnings.append(" ".join([f"The skill {path} was loaded, but is flawed.", *file.flaws]))

    def describe(self) -> str:
        lines = [
            "You have skills, which are instructions for particular kinds of task. When a task fits one of the "
            "descriptions below, first call the tool `skill` with that name, and follow what it returns."
        ]
        for skill in self.skills.values():
            lines.append(f"- {skill.file.name}: {skill.file.description}")
        return "\n".join(lines)

    def skill(self, name: str) -> str:
        """Load a skill's instructions, and the list of its other files.

        Args:
            name: The skill's name.
        """
        skill = self._get(name)
        sections = []
        if len(skill.file.text.rstrip().split("\n")) >= skill.file.body_line:
            via = f'skill_read on "{skill.file_name}"'
            body = page_of_text(skill.file.text, offset=skill.file.body_line, max_chars=_MAX_PAGE_CHARS, via=via)
            sections.append(body.strip())
        else:
            sections.append(skill.file.description)
        if listing := _list_files(skill, Path(), offset=0):
            sections.append(f"[The skill's other files are in {skill.root.folder}. Read them with skill_read.]")
            sections.append(listing)
        return "\n\n".join(sections)

    def skill_read(self, name: str, path: str, offset: int = 0, column: int = 1) -> str | File:
        """Read a text file or an image that belongs to a skill, or list one of the skill's folders.

        Args:
            name: The skill's name.
            path: The file or folder, relative to the skill's folder.
            offset: Where to read on, as given by the note at the end of a result that was cut.
            column: The character at which to start in the first line, for a line that was cut.
        """
        skill = self._get(name)
        resolved = skill.root.resolve(path)
        if skill.root.is_folder(resolved):
            return _list_files(skill, resolved, offset=offset) or "No files."
        content = skill.root.read(resolved)
        if image := as_image(resolved, content):
            return image
        text = decode_text(resolved, content)
        return page_of_text(text, offset=offset, column=column, max_chars=_MAX_PAGE_CHARS, via="skill_read")

    def _get(self, name: str) -> _Skill:
        skill = self.skills.get(name.strip().casefold())
        if skill is None:
            names = ", ".join(known.file.name for known in self.skills.values())
            raise ToolError(f"There is no skill named {name!r}. The skills are: {names}.")
        return skill


def _list_files(skill: _Skill, folder: Path, *, offset: int) -> str:
    own_file = Path(skill.file_name)
    entries = (entry for entry in skill.root.walk(folder) if entry.kind != "folder" and entry.path != own_file)
    return page_of_list(entries, offset=offset, max_chars=_MAX_LISTING_CHARS, via=f'skill_read on "{folder}"')
