"""A job's models in MLflow's registry, and the alias `champion` of the one in use."""

import re
from collections.abc import Mapping
from contextlib import redirect_stderr
from dataclasses import dataclass
from importlib.metadata import requires, version
from io import StringIO
from pathlib import Path

import mlflow
from mlflow import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from raysynth.backends.mlflow.connection import MlflowConnection, with_retries
from raysynth.errors import InputError

CHAMPION = "champion"
PACKAGE = Path(__file__).parents[2]
NOT_FOR_SAMPLING = {"ray", "uvicorn"}


@dataclass(frozen=True)
class ModelVersion:
    number: int
    tags: dict[str, str]
    run_id: str
    champion: bool


@dataclass(frozen=True)
class ModelRegistry:
    connection: MlflowConnection
    name: str

    def versions(self) -> list[ModelVersion]:
        return with_retries(self._versions)

    def promote(self, number: int) -> None:
        """Make this version the champion."""
        if number not in [one.number for one in self.versions()]:
            raise InputError(f"the registered model {self.name!r} has no version {number}")
        client = self.connection.client
        with_retries(lambda: client.set_registered_model_alias(self.name, CHAMPION, str(number)))

    def add(self, folder: Path, run_id: str, tags: Mapping[str, str]) -> int:
        """Register a model folder as a pyfunc, once for each run. Returns its version."""
        return with_retries(lambda: self._add(folder, run_id, tags))

    def address(self, number: int) -> str:
        return f"models:/{self.name}/{number}"

    def download(self, number: int, into: Path) -> Path:
        """Fetch the version's model folder, without the code that the version carries."""
        mlflow.set_tracking_uri(self.connection.client.tracking_uri)
        address = f"{self.address(number)}/artifacts/model"

        def fetch() -> Path:
            try:
                return Path(mlflow.artifacts.download_artifacts(address, dst_path=str(into)))
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                raise InputError(
                    f"{self.address(number)} is damaged: its files are missing from the tracking "
                    "store; restore them, or choose another version with `raysynth champion`"
                ) from error

        return with_retries(fetch)

    def _versions(self) -> list[ModelVersion]:
        client = self.connection.client
        try:
            champion = str(client.get_registered_model(self.name).aliases.get(CHAMPION))
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return []
            raise
        found = client.search_model_versions(f"name = '{self.name}'")
        return [
            ModelVersion(int(one.version), one.tags, str(one.run_id), str(one.version) == champion)
            for one in sorted(found, key=lambda one: int(one.version))
        ]

    def _add(self, folder: Path, run_id: str, tags: Mapping[str, str]) -> int:
        for earlier in self._versions():
            if earlier.run_id == run_id:
                return earlier.number
        request = Schema([ColSpec("long", "rows"), ColSpec("long", "seed", required=False)])
        mlflow.set_tracking_uri(self.connection.client.tracking_uri)
        mlflow.set_experiment(experiment_id=self.connection.experiment)
        # MLflow announces each step on stderr, whatever its logging level.
        with redirect_stderr(StringIO()), mlflow.start_run(run_id):
            logged = mlflow.pyfunc.log_model(
                name="model",
                python_model=str(Path(__file__).with_name("model_code.py")),
                artifacts={"model": str(folder)},
                signature=ModelSignature(request),
                code_paths=[str(PACKAGE)],
                pip_requirements=_requirements(),
            )
            self.connection.make_private(logged.artifact_path)
            return int(mlflow.register_model(logged.model_uri, self.name, tags={**tags}).version)


def _requirements() -> list[str]:
    """The libraries that the carried code needs, at their installed versions without `+cpu`."""
    needed = [line for line in requires("raysynth") or () if "extra ==" not in line]
    names = {re.split(r"[^\w.-]", line)[0] for line in needed} - NOT_FOR_SAMPLING
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(names)]
