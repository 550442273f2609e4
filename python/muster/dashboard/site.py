"""Serves the page and its feed, only to whoever has the address."""

import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files

from aiohttp import web

from muster.cluster.failures import Unanswerable
from muster.dashboard.feed import Feed
from muster.server.listening import ListenError, listen

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def serve(feed: Feed, address: tuple[str, int]) -> AsyncIterator[str]:
    """Yields the page's address. Its path is a secret, as other local users share loopback."""
    host = f"[{address[0]}]" if ":" in address[0] else address[0]
    secret = secrets.token_urlsafe(24)
    try:
        async with listen(_application(feed, host, secret), address, "--listen") as port:
            yield f"http://{host}:{port}/{secret}/"
    except ListenError as error:
        raise Unanswerable(str(error)) from error


def _application(feed: Feed, host: str, secret: str) -> web.Application:
    static = {
        file.name: (file.read_bytes(), kind)
        for file in (files(__package__) / "static").iterdir()
        if (kind := _TYPES.get(file.name.rpartition(".")[2]))
    }
    static[""] = static["index.html"]
    # Any port will do, so that a tunnel may use another.
    hosts = re.compile(rf"({re.escape(host)}|localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)

    async def respond(request: web.Request) -> web.Response:
        # Another site's page could come here by making its own name resolve to loopback.
        if not hosts.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This page is served to loopback names only.")
        given, slash, name = request.path[1:].partition("/")
        if not (given.isascii() and secrets.compare_digest(given, secret)):
            raise web.HTTPNotFound(text="Open the whole address that `muster dashboard` printed.")
        if not slash:
            raise web.HTTPFound(f"/{secret}/")
        if name == "overview":
            body, kind = await feed.read(request.query.get("have")), "application/json"
        elif name in static:
            body, kind = static[name]
        else:
            raise web.HTTPNotFound
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    application = web.Application()
    application.router.add_get("/{path:.*}", respond, allow_head=False)
    return application
