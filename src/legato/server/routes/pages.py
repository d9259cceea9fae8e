"""The files of the studio."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

_STUDIO = Path(__file__).parents[1] / "studio"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def page_routes() -> APIRouter:
    """The router. A request picks a file from a fixed list, and so can name no other path."""
    router = APIRouter(include_in_schema=False)
    assets = {file.relative_to(_STUDIO).as_posix() for file in _STUDIO.rglob("*") if file.suffix in (".css", ".js")}

    @router.get("/")
    async def studio() -> Response:
        return _file("index.html")

    @router.get("/docs")
    async def reference() -> Response:
        return _file("docs.html")

    @router.get("/studio/{name:path}")
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404, "The studio has no such file.")
        return _file(name)

    return router


def _file(name: str) -> Response:
    file = _STUDIO / name
    return FileResponse(file, headers=_HEADERS, media_type=_MEDIA_TYPES[file.suffix])
