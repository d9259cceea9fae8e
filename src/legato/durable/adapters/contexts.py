"""A request context is never stored, so a run that has one can go on only where it is given again."""

from __future__ import annotations

from collections.abc import Mapping

from legato._json import dumps
from legato.errors import OptionError


def check_request_context(request_context: object, *, for_workers: bool = False) -> None:
    """Refuse a request context that a later call could not bring again, or that a worker would need."""
    if request_context is not None and for_workers:
        raise OptionError("request_context is never stored, so a worker cannot have it. Give it to the Agent.")
    try:
        dumps(request_context)
    except TypeError:
        raise OptionError(
            "request_context holds a live object, which a crash would lose. Give it to the Agent."
        ) from None


def is_own_context(given: object, default: object) -> bool:
    """Whether a call's request context has more than the default, which every process has."""
    if isinstance(given, Mapping) and (default is None or isinstance(default, Mapping)):
        return dict(given) != dict(default or {})
    return given is not None and given is not default


def check_given_again(request_context: object, *, is_needed: bool) -> None:
    """Refuse an answer that comes without the request context that its run needs."""
    if is_needed and request_context is None:
        raise OptionError("This run has a request_context, which is never stored. Pass it to resume() again.")
