"""The options that only a cloud takes."""

from __future__ import annotations

from legato._checks import check_type
from legato.errors import ConfigError


class CloudOptions:
    """What the user gave to `get_model` or `get_embedder` for a cloud."""

    def __init__(self, *, region: str | None, project: str | None, credentials: object) -> None:
        check_type("region", region or "", str, "a string")
        check_type("project", project or "", str, "a string")
        self.region = region
        self.project = project
        self.credentials = credentials

    def check_only(self, provider: str, *allowed: str) -> None:
        """Refuse an option that would have no effect on this provider."""
        for name, value in vars(self).items():
            if value is not None and name not in allowed:
                raise ConfigError(f"{provider} takes no {name}=. Leave it out.")
