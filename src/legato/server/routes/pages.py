"""The files of the studio."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

_STUDIO = Path(__file__).parents[1] / "studio"
_PAGE_PATHS = {"index.html": "/", "docs.html": "/docs"}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def page_routes() -> APIRouter:
    """A route for each file."""
    router = APIRouter(include_in_schema=False)
    for file in _STUDIO.iterdir():
        _add_file(router, file)
    return router


def _add_file(router: APIRouter, file: Path) -> None:
    @router.get(_PAGE_PATHS.get(file.name, f"/studio/{file.name}"))
    async def send_file() -> Response:
        return FileResponse(file, headers=_HEADERS, media_type=_MEDIA_TYPES[file.suffix])
