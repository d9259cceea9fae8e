"""Who is calling, and what follows from that for runs and their waits."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request

from legato._checks import as_list, check_type
from legato.loop.contracts.memory import parse_id, parse_owner
from legato.runs.info import Wait

CALLER_KEY = "legato.caller"
"""The key, in a request's scope, of what `authenticate` answered."""


@dataclass(frozen=True)
class Caller:
    """Someone who is signed in. `roles` say which of their tenant's calls they may approve as staff."""

    resource: str
    _: KW_ONLY
    tenant: str | None = None
    roles: Collection[str] = frozenset()

    def __post_init__(self) -> None:
        roles = frozenset(self.roles if isinstance(self.roles, set | frozenset) else as_list(self.roles or ()))
        for role in roles:
            check_type("Each role", role, str, "a string")
        object.__setattr__(self, "resource", parse_id("resource", self.resource))
        object.__setattr__(self, "tenant", parse_owner("tenant", self.tenant))
        object.__setattr__(self, "roles", roles)


ANONYMOUS = Caller("anonymous")
"""The end user of a run that has no resource. This very object stands for that, whatever its name."""


def owns(caller: Caller | None, resource: str | None) -> bool:
    """Whether a caller may act as this resource."""
    return caller is None or resource == (None if caller is ANONYMOUS else caller.resource)


def caller_of(request: Request) -> Caller | None:
    """Whom `authenticate` named. None means that the caller is trusted with every resource."""
    caller: Caller | None = request.scope.get(CALLER_KEY)
    return caller


def signed_in(request: Request) -> str | None:
    """The resource of `caller_of`."""
    caller = caller_of(request)
    return caller.resource if caller else None


def resource_of(request: Request, named: str | None) -> str | None:
    """The resource that is signed in, or else `named`. A request can repeat the first, but not replace it."""
    resource = signed_in(request)
    if resource and named and named != resource:
        raise HTTPException(403, "The request names another resource than the one that is signed in.")
    return resource or named


def tenant_of(request: Request, named: str | None) -> str | None:
    """The same for the tenant."""
    caller = caller_of(request)
    if caller and named and named != caller.tenant:
        raise HTTPException(403, "The request names another tenant than the one that is signed in.")
    return caller.tenant if caller else named


def may_answer(caller: Caller | None, wait: Wait) -> bool:
    """The one rule for every route. Staff are of the run's tenant, and never approve their own runs."""
    if caller is None:
        return True
    if wait.approver is None:
        return owns(caller, wait.resource)
    return wait.approver in caller.roles and caller.tenant == wait.tenant and caller.resource != wait.resource


def for_staff(wait: Wait) -> HTTPException:
    """The refusal of an owner's answer to a wait that has an approver."""
    return HTTPException(403, f"Only staff with the role {wait.approver!r} can answer this, and not in their own run.")
