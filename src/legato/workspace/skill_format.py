"""Parsing a SKILL.md: YAML front matter between two `---` lines, then instructions in Markdown."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from legato.errors import ConfigError

# The limits of the Agent Skills specification, in characters.
_LENGTH_LIMITS = {"name": 64, "description": 1024, "compatibility": 500}
_MAX_FRONT_MATTER_CHARS = 65_536
_OPENING = re.compile(r"\ufeff?\s*---[ \t]*\r?\n")
_CLOSING = re.compile(r"^---[ \t]*\r?$", re.MULTILINE)
# A top-level `key: value`, with the indented lines that continue the value.
_FIELD = re.compile(r"^([\w-]+):[ \t](.*(?:\n[ \t].*)*)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class SkillFile:
    """A parsed SKILL.md. `flaws` are its departures from the specification that do not stop it from working."""

    name: str
    description: str
    text: str
    body_line: int
    """The number of the line that follows the front matter."""
    flaws: tuple[str, ...]


def parse_skill_file(text: str, *, folder_name: str) -> SkillFile:
    """Parse the text of a SKILL.md. Raises `ConfigError` if the text cannot describe a skill."""
    opening = _OPENING.match(text)
    if opening is None:
        raise ConfigError("It does not start with front matter. Put name and description between two '---' lines.")
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        raise ConfigError("Its front matter has no closing '---' line.")
    if closing.start() > _MAX_FRONT_MATTER_CHARS:
        raise ConfigError(f"Its front matter is longer than {_MAX_FRONT_MATTER_CHARS:,} characters.")
    # Blank lines stand in for the opening, so that an error's line number is the file's.
    source = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    fields, flaws = _parse_front_matter(source.replace("\r\n", "\n"))

    if str(fields.get("disable-model-invocation")).strip().lower() in ("true", "yes", "on"):
        raise ConfigError("It has disable-model-invocation, so its author does not want a model to start it.")
    description = _text_field(fields, "description")
    if not description:
        raise ConfigError("Its front matter has no description.")
    name = _text_field(fields, "name")
    if not name:
        name = folder_name
        flaws.append("Its front matter has no name, so the folder's name is used.")
    elif name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        flaws.append(f"Its name {name!r} should be lower-case letters and digits, joined by single hyphens.")
    elif name != folder_name:
        flaws.append(f"Its name {name!r} differs from its folder's name.")
    for key, limit in _LENGTH_LIMITS.items():
        value = fields.get(key)
        if isinstance(value, str) and len(value.strip()) > limit:
            flaws.append(f"Its {key} has {len(value.strip())} characters, and the specification's limit is {limit}.")
    body_line = text.count("\n", 0, closing.end()) + 2
    return SkillFile(name=name, description=description, text=text, body_line=body_line, flaws=tuple(flaws))


def _parse_front_matter(source: str) -> tuple[dict[str, object], list[str]]:
    """The fields, and the flaws that were overlooked to read them."""
    try:
        return _parse_yaml(source), []
    except ConfigError as error:
        # Many published skills have prose such as `description: Use for: PDFs`, which some other agents accept.
        try:
            fields = _parse_yaml(_FIELD.sub(_quote_prose, source))
        except ConfigError:
            raise error from None
        return fields, [f"{error} Its unquoted values were read as plain text."]


def _quote_prose(field: re.Match[str]) -> str:
    """The field with its value in quotes, if the value is prose or a hint such as `[file] [format]`."""
    key = field[1]
    value = " ".join(field[2].split())
    is_prose = value[:1].isalnum() or value.startswith("`")
    is_hint = value.startswith("[") and value.count("[") == value.count("]")
    if is_prose or is_hint:
        return f"{key}: {json.dumps(value, ensure_ascii=False)}"
    return field[0]


def _parse_yaml(source: str) -> dict[str, object]:
    import yaml

    try:
        # BaseLoader builds only strings, lists and dicts: no tag runs code, and `name: 2048` stays text.
        fields = yaml.load(source, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        place = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"Its front matter is not valid YAML{place}: {error.problem}.") from error
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"Its front matter is not valid YAML: {cause}.") from error
    if not isinstance(fields, dict):
        raise ConfigError("Its front matter must have the fields name and description.")
    return fields


def _text_field(fields: dict[str, object], key: str) -> str:
    """A field's text on one line, or "" if the field is absent."""
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise ConfigError(f"The {key} in its front matter must be text. Put the {key} in quotes.")
    return " ".join(value.split())
