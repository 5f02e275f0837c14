"""Reject unauthenticated, cross-origin, oversized and excess requests before reading the body."""

import asyncio
import base64
import hmac
import ipaddress
from collections.abc import Callable, Collection
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_UPLOAD_TIMEOUT, _IDLE_TIMEOUT = 1800, 30
# Allows for an upload's multipart headers and text fields, and is the limit on any other body.
_MAX_FORM_BYTES = 2**16
# Responses show faces and have secret addresses, so they are neither cached nor usable by another site.
_RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class RequestLimits:
    megabytes: int = 0
    queue: int = 0
    token: str = ""

    @property
    def max_file_bytes(self) -> int:
        return self.megabytes * 2**20

    def describe_size_limit(self) -> str:
        return f"The file is above this server's limit of {self.megabytes:,} MB. Try a shorter or smaller copy."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class RequestLimitMiddleware:
    """Requests to `upload_paths` and the jobs that `count_jobs` reports share the `limits.queue` slots."""

    def __init__(
        self,
        app: ASGIApp,
        limits: RequestLimits,
        on_error: Callable[[Request, HTTPException], Response],
        upload_paths: Collection[str] = (),
        count_jobs: Callable[[], int] = lambda: 0,
    ) -> None:
        self._app, self._limits, self._on_error = app, limits, on_error
        self._upload_paths, self._count_jobs, self._active_uploads = upload_paths, count_jobs, set[int]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The client may send its next file at once, while this request is still cleaning up.
                self._active_uploads.discard(id(scope))
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        request = Request(scope)
        is_upload = request.method == "POST" and scope["path"] in self._upload_paths
        try:
            self._check_request(request, is_upload)
        except HTTPException as refusal:
            return await self._on_error(request, refusal)(scope, receive, send_with_headers)
        if is_upload:
            self._active_uploads.add(id(scope))
        try:
            return await self._app(scope, self._limit_body(receive, is_upload), send_with_headers)
        finally:
            self._active_uploads.discard(id(scope))

    def _check_request(self, request: Request, is_upload: bool) -> None:
        # Guards against DNS rebinding.
        if not self._limits.token and not is_loopback(request.url.hostname or ""):
            raise HTTPException(403, "Without a token, this server answers only to a loopback address.")
        if self._limits.token and request.scope["path"] != "/health" and not self._has_token(request):
            message = "Give the server's token, as a bearer token or as the password."
            raise HTTPException(401, message, {"WWW-Authenticate": 'Basic realm="FakeRadar"'})
        if request.method not in ("GET", "HEAD") and _is_cross_origin(request):
            raise HTTPException(403, "Another site's page may not send data here.")
        self._check_size(int(request.headers.get("content-length", 0)), is_upload)
        if is_upload and len(self._active_uploads) + self._count_jobs() >= self._limits.queue:
            raise HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "2"})

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        try:
            is_basic = scheme.lower() == "basic"
            secret = base64.b64decode(given).partition(b":")[2] if is_basic else given.encode("latin-1")
        except ValueError:
            return False
        return hmac.compare_digest(secret, self._limits.token.encode())

    def _check_size(self, size: int, is_upload: bool) -> None:
        if size > _MAX_FORM_BYTES + self._limits.max_file_bytes * is_upload:
            raise HTTPException(413, self._limits.describe_size_limit() if is_upload else "The request is too large.")

    def _limit_body(self, receive: Receive, is_upload: bool) -> Receive:
        """Wrap `receive` with the size limit and timeouts, since Content-Length is optional."""
        size, has_more_body, now = 0, True, asyncio.get_running_loop().time
        deadline = now() + _UPLOAD_TIMEOUT

        async def receive_limited() -> Message:
            nonlocal size, has_more_body
            if not has_more_body:  # only a disconnect can follow, at any time
                return await receive()
            try:
                async with asyncio.timeout_at(min(deadline, now() + _IDLE_TIMEOUT)):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "The upload stalled.") from None
            has_more_body = message.get("more_body", False)
            self._check_size(size := size + len(message.get("body", b"")), is_upload)
            return message

        return receive_limited


def _is_cross_origin(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses, so Origin is the fallback."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    hosts = (request.headers.get("host"), request.headers.get("x-forwarded-host"))
    return origin is not None and origin.partition("://")[2] not in filter(None, hosts)
