"""Where runs are tracked, and the switches that MLflow must see before it is imported."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from raysynth.environment import environment

if TYPE_CHECKING:
    from raysynth.backends.mlflow.registry import ModelRegistry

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
    """A database's address is a URL, in which a folder's `%` and `?` must be escaped."""
    if not (uri := named or os.environ.get("MLFLOW_TRACKING_URI")):
        return SQLITE + quote(LOCAL_STORE.resolve().as_posix(), "/:")
    # In sqlite:///a%20b/mlflow.db the folder is `a%20b` if that exists, and otherwise `a b`.
    if (match := re.fullmatch(f"{SQLITE}(.*[%?][^/]*/)(.*)", uri)) and Path(match[1]).is_dir():
        return SQLITE + quote(match[1], "/:") + match[2]
    return uri


@contextmanager
def open_registry(named: str | None, job: str, create: bool = True) -> Iterator["ModelRegistry"]:
    """Connect to a job's experiment and registered model, which both have the job's name."""
    with environment(SWITCHES):
        from raysynth.backends.mlflow.connection import connect, first_contact
        from raysynth.backends.mlflow.registry import ModelRegistry

        yield ModelRegistry(first_contact(lambda: connect(tracking_uri(named), job, create)), job)
