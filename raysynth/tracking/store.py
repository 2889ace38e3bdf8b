"""Where runs are tracked, and the switches that MLflow must see before it is imported."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from raysynth.errors import InputError

if TYPE_CHECKING:
    from raysynth.tracking.registry import Registry

LOCAL_STORE = Path("raysynth-tracking") / "mlflow.db"
SQLITE = "sqlite:///"
SWITCHES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # a repeated request might make a second run
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


def tracking_uri(named: str | None) -> str:
    return named or os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{LOCAL_STORE.resolve()}"


def database_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)).resolve() if uri.startswith(SQLITE) else None


@contextmanager
def open_registry(named: str | None, job: str, create: bool = True) -> Iterator["Registry"]:
    """A job's experiment and registered model both have its name."""
    with patch.dict(os.environ, SWITCHES):
        from raysynth.tracking.connection import connect
        from raysynth.tracking.registry import Registry

        yield Registry(connect(tracking_uri(named), job, create), job)


def serve_ui(uri: str, port: int, say: Callable[[str], None]) -> int:
    """Serve MLflow's pages on loopback until interrupted. They have no login."""
    if uri.startswith(("http://", "https://")):
        raise InputError("the runs are tracked on a server; open its address in a browser")
    if not 0 < port < 2**16:
        raise InputError("the port must be from 1 to 65535")
    if not re.match(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://", uri):
        raise InputError("the tracking address must name a database, as sqlite:///mlflow.db does")
    if (database := database_file(uri)) and not database.is_file():
        raise InputError(f"no runs are tracked in {database}; name the store with --tracking-uri")
    command = [sys.executable, "-m", "mlflow", "server", "--no-serve-artifacts", "--workers=1"]
    command += ["--host=127.0.0.1", f"--port={port}"]
    command += [f"--allowed-hosts=localhost:{port},127.0.0.1:{port}"]
    # The address may hold a password, which a command line would show to other users.
    environment = os.environ | SWITCHES | {"MLFLOW_BACKEND_STORE_URI": uri}
    say(f"Serving http://127.0.0.1:{port} until Ctrl-C.")
    return subprocess.run(command, env=environment, check=False).returncode
