"""A client of the tracking store, with time limits and retries."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from errno import ENOSPC
from typing import TypeVar

from filelock import FileLock
from mlflow import MlflowClient

from raysynth.backends.mlflow.local import LocalStore
from raysynth.background import in_background
from raysynth.errors import InputError, RaysynthError

Result = TypeVar("Result")

PATIENCE = 60  # seconds without an answer, after which a job gives up on the store
PAUSE = 1  # seconds between attempts


@dataclass(frozen=True)
class MlflowConnection:
    client: MlflowClient
    experiment: str  # MLflow's identifier of the job's experiment
    local: LocalStore | None  # None for a server

    def make_private(self, address: str) -> None:
        if self.local:
            self.local.make_private(address)


def first_contact(call: Callable[[], Result]) -> Result:
    """Make a first call to the store. If it fails or hangs, the store's address is bad input."""
    try:
        return in_background(call).result(PATIENCE)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the tracking store cannot be used ({cause(error)}); check it, or name another with "
            "--tracking-uri"
        ) from error


def with_retries(call: Callable[[], Result]) -> Result:
    """Retry a call until it succeeds, for up to PATIENCE seconds. It must be safe to repeat."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return call()
        except Exception as error:
            if isinstance(error, RaysynthError) or getattr(error, "errno", None) == ENOSPC:
                raise
            if time.monotonic() > deadline:
                raise outage(error) from error
            time.sleep(PAUSE)


def outage(error: Exception | None) -> RaysynthError:
    return RaysynthError(f"the tracking store stopped answering ({cause(error or TimeoutError())})")


def cause(error: Exception) -> str:
    """The error's code or type. Its message may quote the store's address, with a password."""
    code = getattr(error, "error_code", "INTERNAL_ERROR")
    return type(error.__context__ or error).__name__ if code == "INTERNAL_ERROR" else code


def open_client(uri: str, job: str | None = None, create: bool = False) -> MlflowClient:
    """A local store is made if `create` is set, and its addresses are mended if it was moved."""
    if not (local := LocalStore.at(uri)):
        return MlflowClient(uri)
    if create:
        local.create()
    elif not local.database.is_file():
        raise InputError(
            f"no runs are tracked in {local.database}; name the store with --tracking-uri"
        )
    with _lock(local):
        client = MlflowClient(uri)
        local.follow_move(job)
    return client


def _lock(local: LocalStore | None) -> AbstractContextManager[object]:
    """Two processes that both find a table or an experiment missing would both create it."""
    return FileLock(local.lock, mode=0o600) if local else nullcontext()


def connect(uri: str, experiment: str, create: bool) -> MlflowConnection:
    client, local = open_client(uri, experiment, create), LocalStore.at(uri)
    with _lock(local):
        if found := client.get_experiment_by_name(experiment):
            if create and found.lifecycle_stage != "active":
                client.restore_experiment(found.experiment_id)
            return MlflowConnection(client, found.experiment_id, local)
        if not create:
            raise InputError(f"no job is tracked as {experiment!r}")
        artifacts = local.artifacts.as_uri() if local else None
        return MlflowConnection(client, client.create_experiment(experiment, artifacts), local)
