"""MLflow's pages on loopback, behind a random token. They run in this process, on one port."""

import logging
import os
import re
import secrets
import socket
import warnings
from dataclasses import dataclass

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from raysynth.backends.mlflow.connection import first_contact, open_client
from raysynth.errors import InputError
from raysynth.messages import log

HOST = "127.0.0.1"
PARTING_SECONDS = 3  # for open requests to finish, once the server is told to stop


@dataclass(frozen=True)
class TokenLogin:
    """Lets a request through only with the cookie that a visit to `/?token=...` sets."""

    app: ASGIApp
    token: str
    cookie: str  # its name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        # A browser also sends the cookie on behalf of pages at this host's other ports.
        own = f"http://{request.headers.get('host')}"
        foreign = request.headers.get("origin", own) != own
        answer: ASGIApp
        if self._is_token(request.query_params.get("token", "")):
            answer = self._logged_in()
        elif self._is_token(request.cookies.get(self.cookie, "")) and not foreign:
            answer = self.app
        else:
            answer = PlainTextResponse("Open the address that `raysynth ui` printed.", 403)
        await answer(scope, receive, send)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())

    def _logged_in(self) -> Response:
        response = RedirectResponse("/", 303)  # takes the token out of the address bar
        response.set_cookie(self.cookie, self.token, httponly=True, samesite="lax")
        return response


def serve(uri: str, port: int) -> None:
    """Serve until interrupted. This sets environment variables, which the caller undoes."""
    if uri.startswith(("http://", "https://")):
        raise InputError("the runs are tracked on a server; open its address in a browser")
    if not 0 < port < 2**16:
        raise InputError("the port must be from 1 to 65535")
    if not re.match(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://", uri):
        raise InputError("the tracking address must name a database, as sqlite:///mlflow.db does")
    first_contact(lambda: open_client(uri).search_experiments(max_results=1))
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"port {port}: {reason}; choose another with --port") from error
    token = secrets.token_urlsafe(32)
    # Cookies are shared between a host's ports, so each server names its own.
    app = TokenLogin(_mlflow_app(uri), token, f"raysynth-{port}")
    config = uvicorn.Config(
        app,
        lifespan="off",  # MLflow's only tidies up after its assistant, in Docker and on disk
        ws="none",
        log_level="critical",
        timeout_graceful_shutdown=PARTING_SECONDS,
    )
    address = f"http://{HOST}:{port}/?token={token}"
    log.info(f"Open {address} and keep it secret. Ctrl-C stops the server.")
    with listener:
        uvicorn.Server(config).run([listener])


def _mlflow_app(uri: str) -> ASGIApp:
    """MLflow's application reads its stores from the environment, as `mlflow server` sets it."""
    with warnings.catch_warnings(action="ignore"):  # MLflow imports a deprecated part of Starlette
        from mlflow.server.constants import BACKEND_STORE_URI_ENV_VAR, REGISTRY_STORE_URI_ENV_VAR
        from mlflow.server.fastapi_app import create_fastapi_app

    os.environ[BACKEND_STORE_URI_ENV_VAR] = os.environ[REGISTRY_STORE_URI_ENV_VAR] = uri
    # The pages probe for features that a local store lacks, and MLflow logs each as an error.
    logging.getLogger("mlflow.server").setLevel(logging.CRITICAL)
    return create_fastapi_app()
