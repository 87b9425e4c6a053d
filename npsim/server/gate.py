"""What every request must pass before it is read, and the one form of a refusal."""

import hmac
import ipaddress
import logging
import traceback
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npsim.errors import NpsimError, StorageError, UnknownId
from npsim.server.forms import MOST_BYTES

TOO_LARGE = f"The body is over the limit of {MOST_BYTES >> 20} MiB."

log = logging.getLogger("npsim.server")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Gate:
    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self.app, self.api_key = app, api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        size = 0

        async def limited() -> Message:
            """A body that is sent in chunks has no stated length."""
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MOST_BYTES:
                raise HTTPException(413, TOO_LARGE)
            return message

        try:
            self._check(scope)
            await self.app(scope, limited, send)
        except Exception as error:
            await refusal(None, error)(scope, receive, send)

    def _check(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        if self.api_key is None:
            # A web page can make its own name resolve to this machine, but cannot forge `Host`.
            host = headers.get(b"host", b"").decode("latin-1")
            name, _, port = host.rpartition(":")
            if not is_loopback(name if port.isdigit() else host):
                raise HTTPException(
                    403, "Without an API key, Host must name this machine's loopback."
                )
        elif scope["path"] != "/health":
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key, self.api_key.encode()):
                message = "Send the API key as `Authorization: Bearer KEY`."
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if b"origin" in headers:
            raise HTTPException(403, "This server answers no web page.")
        # A browser sends JSON to another site only if that site agrees. This one never does.
        content_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if scope["method"] == "POST" and content_type != b"application/json":
            raise HTTPException(415, "Send JSON, with `Content-Type: application/json`.")
        if int(headers.get(b"content-length", 0)) > MOST_BYTES:
            raise HTTPException(413, TOO_LARGE)


def refusal(request: Any, error: Exception) -> JSONResponse:
    """It never names a file to the client, and never writes a text into the log."""
    if isinstance(error, HTTPException):
        return _problem(error.status_code, error.detail, error.headers)
    if isinstance(error, ValidationError):
        # Of a field that may have several types, the fault in the type that was sent tells most.
        fault = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
        field = str(fault["loc"][0]) if fault["loc"] else "The body"
        return _problem(400, f"{field}: {fault['msg'].removeprefix('Value error, ')}.")
    if isinstance(error, StorageError):
        log.error(str(error))
        return _problem(503, "The index cannot be used. The server's log says why.")
    if isinstance(error, NpsimError | ClientDisconnect):
        cause = str(error).partition(". Pass ")[0]  # The advice would name a keyword of Python's.
        return _problem(404 if isinstance(error, UnknownId) else 400, cause)
    place = traceback.extract_tb(error.__traceback__)[-1]
    log.error(f"A request failed with {type(error).__name__} at {place.filename}:{place.lineno}.")
    return _problem(500, "The server failed. Its log says where.")


def _problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    kind = "invalid_request_error" if status < 500 else "server_error"
    error = {"message": message, "type": kind, "param": None, "code": None}
    return JSONResponse({"message": message, "error": error}, status, headers)
