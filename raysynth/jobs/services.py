"""Ray and MLflow, for the length of a job. Both read their switches on import, so that is late."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from raysynth.backends.mlflow.store import open_registry
from raysynth.backends.ray.session import cloud_switches, session
from raysynth.backends.ray.storage import Storage
from raysynth.environment import environment
from raysynth.errors import InputError
from raysynth.jobs.job import Job
from raysynth.jobs.work import Work
from raysynth.synthesizer import Synthesizer

if TYPE_CHECKING:
    from raysynth.backends.mlflow.registry import Registry
    from raysynth.backends.mlflow.runs import Run
    from raysynth.backends.mlflow.uploader import MlflowUploader
    from raysynth.backends.ray.cluster import Cluster


@dataclass(frozen=True)
class Addresses:
    """Kept out of job files, so that one file serves a laptop and a cluster."""

    ray: str | None = None
    tracking: str | None = None


@dataclass(frozen=True)
class Services:
    work: Work
    cluster: "Cluster"
    run: "Run"
    registry: "Registry"
    uploader: "MlflowUploader"

    def register(self, model: Synthesizer, folder: Path, tags: Mapping[str, str]) -> int:
        """The model saved in `folder`, with what it was made from. Returns its version."""
        made_from = {
            "model": model.name,
            "settings": json.dumps(model.settings.model_dump(mode="json")),
            "code": _code_version(),
        }
        self.uploader.flush()
        return self.registry.add(folder, self.uploader.run_id(self.run.path), {**made_from, **tags})


@contextmanager
def services(job: Job, addresses: Addresses, work: Work, run_name: str) -> Iterator[Services]:
    """Whatever cannot be reached or met is reported before a run is opened."""
    with ExitStack() as stack:
        stack.enter_context(environment(cloud_switches()))
        address = job.cluster.storage or str(work.folder)
        storage = Storage.open(address, work.id)
        work.journal.add("storage", address=address, job=work.id)
        stack.push(lambda error, *details: None if error and work.started else _clear(work))
        registry = stack.enter_context(open_registry(addresses.tracking, job.title))
        # Ray frees the workers of a stopped Ray Train trial only if its dashboard runs.
        dashboard = job.search.use_train or job.cluster.trial_workers > 1
        stack.enter_context(session(addresses.ray, job.cluster.cpus, dashboard, work.secret))
        from raysynth.backends.mlflow.runs import parent_run
        from raysynth.backends.mlflow.uploader import MlflowUploader
        from raysynth.backends.ray.cluster import Cluster

        cluster = Cluster(job.cluster, job.model_settings().device, storage)
        uploader = MlflowUploader(registry.connection, work.journal, work.id, work.place)
        run = stack.enter_context(parent_run(stack.enter_context(uploader), run_name))
        yield Services(work, cluster, run, registry, uploader)


def _clear(work: Work) -> None:
    """The checkpoints of every attempt, wherever it kept them."""
    for address, job in {(one["address"], one["job"]) for one in work.journal.find("storage")}:
        try:
            Storage.open(address, job).delete()
        except (InputError, OSError):
            work.say(
                f"Could not delete the checkpoints in {address}/{job}, which are confidential."
            )


def _code_version() -> str:
    """The release, and a hash of the source that tells apart the commits between releases."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return (
        f"{version('raysynth')}+{sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:12]}"
    )
