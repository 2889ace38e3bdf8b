"""What each worker asks of the cluster, checked against what the cluster has."""

import time
from dataclasses import dataclass

import ray

from raysynth.backends.ray.settings import ClusterSettings
from raysynth.errors import InputError, LostWorkersError

MOST_USEFUL_CPUS = 8  # for one worker; batches are too small to feed more
REPLACEMENT_SECONDS = 300  # for which a job waits for lost nodes that it cannot do without


@dataclass(frozen=True)
class WorkerResources:
    workers: int
    cpus: int
    gpus: float

    def copies(self) -> int:
        """How many such crews the cluster can run at once."""
        places = 0
        for node in _nodes():
            by_gpus = node.get("GPU", 0) / self.gpus if self.gpus else float("inf")
            places += int(min(node.get("CPU", 0) / self.cpus, by_gpus) + 1e-9)
        return places // self.workers


class Watch:
    """Ends a wait for workers that the remaining nodes cannot hold."""

    def __init__(self, crew: WorkerResources) -> None:
        self.crew = crew
        self.looked = self.possible = time.monotonic()

    def check(self) -> None:
        if (now := time.monotonic()) > self.looked + 5:
            self.looked, self.possible = now, now if self.crew.copies() else self.possible
            if now > self.possible + REPLACEMENT_SECONDS:
                raise LostWorkersError(
                    "nodes were lost, and the others have no room for the workers"
                )

    def wait_for_room(self) -> None:
        while not self.crew.copies():
            self.check()
            time.sleep(1)


@dataclass(frozen=True)
class Resources:
    trial: WorkerResources
    final: WorkerResources
    metric_actors: int


def plan(settings: ClusterSettings, device: str) -> Resources:
    nodes = _nodes()
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    gpus = settings.gpus
    if gpus is None:
        has_gpu = any(node.get("GPU") for node in nodes)
        gpus = float(device == "cuda" or (device == "auto" and has_gpu))
    spread = min(max(cpus), sum(cpus) // settings.final_workers, MOST_USEFUL_CPUS)
    resources = Resources(
        WorkerResources(settings.trial_workers, settings.trial_cpus, gpus),
        WorkerResources(settings.final_workers, settings.final_cpus or max(1, spread), gpus),
        settings.metric_actors or max(min(2, sum(cpus)), sum(cpus) // 2),
    )
    for name, crew in (("trial", resources.trial), ("final", resources.final)):
        if not crew.copies():
            raise InputError(
                f"setting cluster.{name}_workers: the cluster has no room for {crew.workers} "
                f"workers of {crew.cpus} CPUs and {crew.gpus:g} GPUs each"
            )
    return resources


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
