"""Ray and MLflow, for the length of a job. Both read their switches on import, so that is late."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from unittest.mock import patch

from raysynth.cluster.session import session
from raysynth.study.job import Job
from raysynth.tracking.store import SWITCHES, tracking_uri

if TYPE_CHECKING:
    from raysynth.cluster.cluster import Cluster
    from raysynth.tracking.runs import Run


@dataclass(frozen=True)
class Addresses:
    """Kept out of job files, so that one file serves a laptop and a cluster."""

    ray: str | None = None
    tracking: str | None = None


@contextmanager
def services(
    job: Job, addresses: Addresses, out: Path, run_name: str
) -> Iterator[tuple["Cluster", "Run"]]:
    """The cluster and the parent run. Checkpoints go to a private folder in `out`, for a time."""
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, SWITCHES))
        from raysynth.tracking.runs import parent_run

        run = stack.enter_context(parent_run(tracking_uri(addresses.tracking), job.title, run_name))
        out.mkdir(parents=True, exist_ok=True)
        work = stack.enter_context(tempfile.TemporaryDirectory(prefix=".raysynth-", dir=out))
        address = addresses.ray or os.environ.get("RAY_ADDRESS")
        # Ray frees the workers of a stopped Ray Train trial only if its dashboard runs.
        dashboard = job.search.use_train or job.cluster.trial_workers > 1
        stack.enter_context(
            session(None if address == "local" else address, job.cluster.cpus, dashboard)
        )
        from raysynth.cluster.cluster import Cluster

        yield Cluster(job.cluster, job.model_settings().device, Path(work).resolve()), run
