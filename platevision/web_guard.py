"""Protection for our web pages against DNS rebinding and cross-site requests."""

from collections.abc import Awaitable, Callable, Collection

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
MAX_BODY_BYTES = 1_000_000
READ_ONLY_METHODS = ("GET", "HEAD")
SAFE_HEADERS = {
    # Scripts and styles come only from our own files, never from text inside a page.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded_app(hosts: Collection[str] = LOOPBACK_HOSTS) -> FastAPI:
    """Make a FastAPI app that answers only under the names in `hosts`, and only to its own pages and to programs."""
    app = FastAPI(docs_url=None, redoc_url=None, openapi_url=None)  # FastAPI's own pages load from the internet

    @app.middleware("http")
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, hosts) or await answer(request)
        for name, value in SAFE_HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return app


def _refusal(request: Request, hosts: Collection[str]) -> Response | None:
    headers = request.headers
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    # Another site can point its own name at this machine, but the browser still sends that name.
    if (name if port.isdigit() else host) not in map(str.lower, hosts):
        return PlainTextResponse("This server does not answer under that host name.", 403)
    foreign = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
    if request.method not in READ_ONLY_METHODS:
        foreign |= headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if foreign:
        return PlainTextResponse("Requests from other sites are refused.", 403)
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return PlainTextResponse(f"A request must state its length, of at most {MAX_BODY_BYTES:,} bytes.", 413)
    return None
