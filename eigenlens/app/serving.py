"""Putting the app together, and running it."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles

from eigenlens import Index, InputError
from eigenlens.app import reviewing, searching
from eigenlens.app.guard import Guard, is_loopback
from eigenlens.app.responses import refusal
from eigenlens.core.errors import require
from eigenlens.core.files import File
from eigenlens.sheets.queue import FILE, ReviewQueue

LEAST_TOKEN = 12


def create_app(
    *folders: File, token: str | None = None, names: Sequence[str] = (), **options: Any
) -> FastAPI:
    """The ASGI app for one or two indexes, or for an audit's folder.

    Args:
        *folders: Where they are.
        token: What visitors must know. Without one, only requests for the loopback address are answered.
        names: Host names that visitors may use, besides ``localhost`` and addresses.
        **options: Those of ``Index.open``.
    """
    require(1 <= len(folders) <= 2, "Name an index, two indexes, or an audit's folder.")
    app = FastAPI(title="eigenlens", openapi_url=None)  # FastAPI's own pages fetch scripts from outside
    if len(folders) == 1 and (Path(folders[0]) / FILE).is_file():
        app.include_router(reviewing.routes(ReviewQueue(Path(folders[0]))))
    else:
        for folder in folders:
            is_audit = (Path(folder) / "audit.csv").exists()
            require(not is_audit, f"{folder} cannot be reviewed. Serve an audit of your own table, alone.")
        app.include_router(searching.routes([(str(x), Index.open(x, **options)) for x in folders]))
    app.mount("/static", StaticFiles(packages=[("eigenlens.app", "static")]))
    app.add_middleware(Guard, token=token, names=names)

    @app.exception_handler(InputError)
    def bad_input(request: Request, error: InputError) -> Response:
        return refusal(request, 400, str(error))

    @app.exception_handler(RequestValidationError)
    def bad_field(request: Request, error: RequestValidationError) -> Response:
        return refusal(request, 400, " ".join(f"{x['loc'][-1]}: {x['msg']}." for x in error.errors()))

    return app


def serve(
    *folders: File,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    names: Sequence[str] = (),
    **options: Any,
) -> None:
    """Run :func:`create_app` until it is interrupted. ``EIGENLENS_TOKEN`` can hold the token."""
    token = token or os.environ.get("EIGENLENS_TOKEN") or None
    require(
        token or (is_loopback(host) and not names),
        "Others could then see your pictures and change your review. Set EIGENLENS_TOKEN, or pass --token.",
    )
    require(not token or len(token) >= LEAST_TOKEN, f"A token needs {LEAST_TOKEN} characters or more.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port.") from error
    with listener, suppress(KeyboardInterrupt):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        own = [host, socket.gethostname()] if token else []
        app = create_app(*folders, token=token, names=[*names, *own], **options)
        shown = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        query = f"?token={quote(token)}" if token else ""
        print(f"Open http://{shown}:{listener.getsockname()[1]}/{query}  Ctrl+C stops it.", flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
