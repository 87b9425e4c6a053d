"""Start the server, and stop it."""

import contextlib
import logging
import socket
from typing import Any

from npsim.errors import NpsimError, UsageError, missing_extra
from npsim.indexing.index import Index
from npsim.model.builtin import as_model
from npsim.model.model import Model
from npsim.runtime.files import PathLike
from npsim.runtime.threads import one_blas_thread, thread_count
from npsim.server.service import Service

DRAIN_SECONDS = 30

log = logging.getLogger("npsim")


def serve(
    model: Model | PathLike | None = None,
    index: Index | PathLike | None = None,
    *,
    writable: bool = False,
    host: str = "127.0.0.1",
    port: int = 8000,
    api_key: str | None = None,
    exact: bool = False,
    threads: int | None = None,
) -> None:
    """Answer requests until SIGTERM or Ctrl-C, and then finish those that have begun."""
    try:
        from npsim.server.gate import is_loopback
        from npsim.server.routes import application
    except ImportError as error:
        raise missing_extra("serve", "The server") from error
    api_key = (api_key or "").strip() or None
    if not api_key and not is_loopback(host):
        raise UsageError(f"Others can reach {host!r}, so set NPSIM_API_KEY or pass [[api_key]].")
    given = None if model is None else as_model(model)
    opened = index if index is None or isinstance(index, Index) else Index.open(index, given)
    if writable and (opened is None or opened.path is None):
        raise UsageError("[[writable]] needs a saved [[index]].")

    loaded = as_model(given) if opened is None else opened.model
    service = Service(loaded, opened, thread_count(threads))
    with one_blas_thread:
        service.warm_up()
        run(application(service, writable, exact, api_key), host, port)


def run(app: Any, host: str, port: int) -> None:
    import uvicorn

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise NpsimError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    config = uvicorn.Config(
        app,
        ws="none",
        access_log=False,  # A path may hold an id.
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    address = f"[{host}]" if ":" in host else host
    log.info(f"Ready at http://{address}:{listener.getsockname()[1]}")
    level = log.level
    log.setLevel(logging.WARNING)  # The jobs' notes are for a person who gave a file.
    with listener, contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as afterwards:
        afterwards.callback(log.setLevel, level)
        uvicorn.Server(config).run([listener])
