"""A client of the tracking store, opened in bounded time."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from errno import ENOSPC
from typing import TypeVar

from filelock import FileLock
from mlflow import MlflowClient

from raysynth.background import in_background
from raysynth.errors import InputError, RaysynthError
from raysynth.tracking.store import database_file

Result = TypeVar("Result")

PATIENCE = 60  # seconds without an answer, after which a job gives up on the store
PAUSE = 1  # seconds between attempts


@dataclass(frozen=True)
class Connection:
    client: MlflowClient
    experiment: str  # its identifier


def connect(uri: str, experiment: str, create: bool) -> Connection:
    try:
        return in_background(lambda: _open(uri, experiment, create)).result(PATIENCE)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the tracking store cannot be used ({cause(error)})") from None


def persist(call: Callable[[], Result]) -> Result:
    """Repeat a call through a short outage. It must be safe to repeat."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call()
        except Exception as error:
            if isinstance(error, RaysynthError) or getattr(error, "errno", None) == ENOSPC:
                raise
            if time.monotonic() > deadline:
                raise outage(error) from None
            time.sleep(PAUSE)


def outage(error: Exception | None) -> RaysynthError:
    return RaysynthError(f"the tracking store stopped answering ({cause(error or TimeoutError())})")


def cause(error: Exception) -> str:
    """Never the message: the address may hold a password, and MLflow repeats it."""
    code = getattr(error, "error_code", "INTERNAL_ERROR")
    return type(error.__context__ or error).__name__ if code == "INTERNAL_ERROR" else code


def _open(uri: str, experiment: str, create: bool) -> Connection:
    database, artifacts = database_file(uri), None
    if database and not (create or database.is_file()):
        raise InputError(f"no runs are tracked in {database}; name the store with --tracking-uri")
    if database:
        database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database.touch(mode=0o600)
        (database.parent / "artifacts").mkdir(mode=0o700, exist_ok=True)
        artifacts = (database.parent / "artifacts").as_uri()
    # Two processes that both find the database new would both create its tables.
    with FileLock(f"{database}.lock") if database else nullcontext():
        client = MlflowClient(uri)
        found = client.get_experiment_by_name(experiment)
        if not (found or create):
            raise InputError(f"no job is tracked as {experiment!r}")
        if create and found and found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return Connection(
            client,
            found.experiment_id if found else client.create_experiment(experiment, artifacts),
        )
