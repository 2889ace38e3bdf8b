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
    cpus: int  # for each worker
    gpus: float

    def capacity(self) -> int:
        """How many fits with these workers the cluster can run at once."""
        places = 0
        for node in _nodes():
            by_gpus = node.get("GPU", 0) / self.gpus if self.gpus else float("inf")
            places += int(min(node.get("CPU", 0) / self.cpus, by_gpus) + 1e-9)
        return places // self.workers


class CapacityWatch:
    """Ray waits for ever for workers that no node has room for. This ends that wait."""

    def __init__(self, resources: WorkerResources) -> None:
        self.resources = resources
        self.checked_at = self.had_room_at = time.monotonic()

    def check(self) -> None:
        if (now := time.monotonic()) <= self.checked_at + 5:
            return
        self.checked_at = now
        if self.resources.capacity():
            self.had_room_at = now
        elif now > self.had_room_at + REPLACEMENT_SECONDS:
            raise LostWorkersError("nodes were lost, and the others have no room for the workers")

    def wait_for_room(self) -> None:
        while not self.resources.capacity():
            self.check()
            time.sleep(1)


@dataclass(frozen=True)
class ResourcePlan:
    trial: WorkerResources
    final: WorkerResources
    metric_actors: int


def plan_resources(settings: ClusterSettings, device: str) -> ResourcePlan:
    nodes = _nodes()
    cpus = [int(node.get("CPU", 0)) for node in nodes]
    gpus = settings.gpus
    if gpus is None:
        has_gpu = any(node.get("GPU") for node in nodes)
        gpus = float(device == "cuda" or (device == "auto" and has_gpu))
    per_worker = min(max(cpus), sum(cpus) // settings.final_workers, MOST_USEFUL_CPUS)
    plan = ResourcePlan(
        WorkerResources(settings.trial_workers, settings.trial_cpus, gpus),
        WorkerResources(settings.final_workers, settings.final_cpus or max(1, per_worker), gpus),
        settings.metric_actors or max(min(2, sum(cpus)), sum(cpus) // 2),
    )
    for name, asked in (("trial", plan.trial), ("final", plan.final)):
        if not asked.capacity():
            raise InputError(
                f"setting cluster.{name}_workers: the cluster has no room for {asked.workers} "
                f"workers of {asked.cpus} CPUs and {asked.gpus:g} GPUs each"
            )
    return plan


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
