"""A parent run for a job, a child for each configuration, and the final model in the registry."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stderr
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from raysynth.errors import InputError
from raysynth.tracking.store import database_file

Points = Iterable[tuple[int, Mapping[str, float]]]  # a step, and the values at it


class Run:
    def __init__(
        self, client: MlflowClient, experiment: str, name: str, tags: dict[str, str]
    ) -> None:
        self.client, self.experiment = client, experiment
        self.id: str = client.create_run(experiment, tags=tags, run_name=name).info.run_id
        self.children: list[Run] = []
        self.running = True

    def child(self, name: str) -> "Run":
        self.children.append(
            Run(self.client, self.experiment, name, {"mlflow.parentRunId": self.id})
        )
        return self.children[-1]

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        self.client.log_batch(self.id, params=[Param(k, str(v)) for k, v in settings.items()])

    def log_points(self, points: Points) -> None:
        now = int(1000 * time.time())
        metrics = [Metric(k, v, now, step) for step, values in points for k, v in values.items()]
        if metrics:
            self.client.log_batch(self.id, metrics=metrics)

    def log_file(self, path: Path) -> None:
        self.client.log_artifact(self.id, str(path))

    def tag(self, key: str, value: str) -> None:
        self.client.set_tag(self.id, key, value)

    def end(self, status: str) -> None:
        """FINISHED, FAILED or KILLED. Children that still run are killed."""
        for child in self.children:
            child.end("KILLED")
        if self.running:
            self.client.set_terminated(self.id, status)
            self.running = False

    def register(self, folder: Path, name: str) -> str:
        """Log a model folder as a pyfunc. Returns the address of its new version."""
        request = Schema([ColSpec("long", "rows"), ColSpec("long", "seed", required=False)])
        mlflow.set_tracking_uri(self.client.tracking_uri)
        mlflow.set_experiment(experiment_id=self.experiment)
        # MLflow announces each step on stderr, whatever its logging level.
        with redirect_stderr(StringIO()), mlflow.start_run(self.id):
            logged = mlflow.pyfunc.log_model(
                name="model",
                python_model=str(Path(__file__).with_name("model_code.py")),
                artifacts={"model": str(folder)},
                signature=ModelSignature(request),
                pip_requirements=[f"raysynth=={version('raysynth')}"],
                registered_model_name=name,
            )
        return f"models:/{name}/{logged.registered_model_version}"


@contextmanager
def parent_run(uri: str, experiment: str, name: str) -> Iterator[Run]:
    """The run ends with the block, whatever happens in it."""
    run = Run(*_open(uri, experiment), name, {"raysynth.version": version("raysynth")})
    try:
        yield run
    except BaseException as error:
        run.end("FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    run.end("FINISHED")


def _open(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    database, artifacts = database_file(uri), None
    if database:
        database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database.touch(mode=0o600)
        (database.parent / "artifacts").mkdir(mode=0o700, exist_ok=True)
        artifacts = (database.parent / "artifacts").as_uri()
    # Two processes that both find the database new would both create its tables.
    with FileLock(f"{database}.lock") if database else nullcontext():
        try:
            client = MlflowClient(uri)
            if found := client.get_experiment_by_name(experiment):
                return client, found.experiment_id
            return client, client.create_experiment(experiment, artifacts)
        except MlflowException as error:
            # The address may hold a password, and MLflow's message repeats it.
            raise InputError(f"the tracking store cannot be used ({error.error_code})") from None
