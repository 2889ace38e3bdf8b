"""Ray and MLflow for the length of a job. Both are imported only once their switches are set."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from raysynth.backends import Addresses
from raysynth.backends.mlflow.runs import TrackedRun
from raysynth.backends.mlflow.store import open_registry
from raysynth.backends.ray.session import cloud_switches, session
from raysynth.backends.ray.storage import CheckpointStore
from raysynth.environment import environment
from raysynth.errors import InputError
from raysynth.jobs.job import Job
from raysynth.jobs.workspace import Workspace
from raysynth.messages import log
from raysynth.synthesizer import Synthesizer

if TYPE_CHECKING:
    from raysynth.backends.mlflow.registry import ModelRegistry
    from raysynth.backends.mlflow.uploader import MlflowUploader
    from raysynth.backends.ray.cluster import RayCluster


@dataclass(frozen=True)
class JobContext:
    workspace: Workspace
    cluster: "RayCluster"
    run: TrackedRun
    registry: "ModelRegistry"
    uploader: "MlflowUploader"

    def register(self, model: Synthesizer, folder: Path, tags: Mapping[str, str]) -> int:
        """Register the model saved in `folder`, with what it was made from. Returns its version."""
        # The hash of the source tells apart the commits between two releases.
        source = b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
        made_from = {
            "model": model.name,
            "settings": json.dumps(model.settings.model_dump(mode="json")),
            "code": f"{version('raysynth')}+{sha256(source).hexdigest()[:12]}",
        }
        self.uploader.flush()
        return self.registry.add(folder, self.uploader.run_id(self.run.path), {**made_from, **tags})


@contextmanager
def job_context(
    job: Job, addresses: Addresses, workspace: Workspace, run_name: str
) -> Iterator[JobContext]:
    """Storage, MLflow and Ray are checked before a run is opened, so that a refusal leaves none."""
    with ExitStack() as stack:
        stack.enter_context(environment(cloud_switches()))
        address, journal = job.cluster.storage or str(workspace.folder), workspace.journal
        storage = CheckpointStore.open(address, workspace.id)
        journal.add("storage", address=address, job=workspace.id)
        stack.push(lambda error, *details: _delete_checkpoints(workspace, failed=bool(error)))
        registry = stack.enter_context(open_registry(addresses.tracking, job.title))
        # Ray frees the workers of a stopped Ray Train trial only if its dashboard runs.
        dashboard = job.search.use_train or job.cluster.trial_workers > 1
        stack.enter_context(session(addresses.ray, job.cluster.cpus, dashboard, workspace.secret))
        from raysynth.backends.mlflow.uploader import MlflowUploader
        from raysynth.backends.ray.cluster import RayCluster

        cluster = RayCluster(job.cluster, job.model_settings().device, storage)
        uploader = MlflowUploader(registry.connection, journal, workspace.id, workspace.place)
        run = stack.enter_context(uploader.parent_run(run_name))
        yield JobContext(workspace, cluster, run, registry, uploader)


def _delete_checkpoints(workspace: Workspace, failed: bool) -> None:
    """Those of every attempt, wherever it kept them, unless there is a run to resume."""
    if failed and workspace.started:
        return
    for place, job in {(one["address"], one["job"]) for one in workspace.journal.find("storage")}:
        try:
            CheckpointStore.open(place, job).delete()
        except (InputError, OSError):
            log.info(f"Could not delete the checkpoints in {place}/{job}, which are confidential.")
