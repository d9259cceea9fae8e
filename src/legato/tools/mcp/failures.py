"""What a failed request means. Addresses and the SDK's own words stay out of the errors, since they may hold a key."""

from __future__ import annotations

import httpx2
import mcp
from mcp import types

from legato.errors import ToolError
from legato.tools.mcp.requests import Request
from legato.tools.mcp.transports import Refused

# With these codes, the server or the SDK says that something broke, and not that the call was refused.
_BREAKDOWNS = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)


def has_lost_session(request: Request, error: Exception) -> bool:
    """Whether the server turned the request away because it no longer knows the session."""
    # The specification asks for status 404, but servers that follow the TypeScript SDK's examples answer 400.
    is_unknown = isinstance(error, mcp.SessionNotFoundError) or (request.has_session and request.http_status == 400)
    return is_unknown and not request.has_asked


def was_never_sent(request: Request, error: Exception) -> bool:
    """Whether no connection to the server could be made for the request."""
    return request.http_status is None and isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)


def failed_call(request: Request, error: Exception) -> ToolError:
    """The error of a tool call. Its outcome is unknown, unless the tool has certainly not run."""
    status = request.http_status or 0
    if was_never_sent(request, error):
        return unreachable(error)
    if not isinstance(error, mcp.MCPError):
        return outcome_unknown("The MCP server's answer is not a valid MCP result")
    if isinstance(error, mcp.ConnectionClosedError):
        return outcome_unknown("The MCP server went away")
    if status >= 500:
        return outcome_unknown(f"The MCP server, or a gateway before it, failed with HTTP {status}")
    # The SDK makes up INVALID_REQUEST for a successful HTTP reply that it cannot read.
    is_unreadable = error.code == types.INVALID_REQUEST and status > 0
    if request.has_asked or (status < 300 and (error.code in _BREAKDOWNS or is_unreadable)):
        return outcome_unknown(f"The MCP call broke off ({error})")
    if status >= 300 and error.code in (types.INTERNAL_ERROR, types.INVALID_REQUEST):
        return unreachable(Refused(status))
    return ToolError(f"The MCP server refused the call: {error}")


def failed_read(request: Request, error: Exception) -> ToolError:
    """The error of a request that changes nothing, such as that for a list or a resource."""
    if isinstance(error, mcp.ConnectionClosedError | mcp.RequestTimeoutError) or not isinstance(error, mcp.MCPError):
        return unreachable(error)
    if (request.http_status or 0) >= 300 and error.code in (types.INTERNAL_ERROR, types.INVALID_REQUEST):
        return unreachable(Refused(request.http_status or 0))
    return ToolError(f"The MCP server refused the request: {error}")


def outcome_unknown(cause: str) -> ToolError:
    """The error of a call that may have had its effect."""
    return ToolError(f"{cause}; the outcome of the call is unknown.", outcome_unknown=True)


def unreachable(cause: BaseException) -> ToolError:
    """The error for a server that did not take a request."""
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, ToolError):
        return cause
    if isinstance(cause, Refused):
        status = cause.status
    elif isinstance(cause, httpx2.HTTPStatusError):
        status = cause.response.status_code
    else:
        return ToolError(f"The MCP server cannot be reached ({type(cause).__name__}).")
    advice = " Check auth= or headers=." if status in (401, 403) else ""
    return ToolError(f"The MCP server cannot be reached (HTTP {status}).{advice}")
