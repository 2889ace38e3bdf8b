"""What a job does on a running Ray: search, fit and score."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysynth.backends.ray.fitting import FitTask, Report, TrialScoring, fit_alone
from raysynth.backends.ray.pool import MetricPool, result_of, spread, start_scorers
from raysynth.backends.ray.resources import CapacityWatch, plan_resources
from raysynth.backends.ray.search import Point, TrialObserver, points, search
from raysynth.backends.ray.settings import Bounds, ClusterSettings, SearchSettings
from raysynth.backends.ray.storage import CheckpointStore
from raysynth.errors import InputError
from raysynth.generators.baselines import BaselineSettings, fit_baseline
from raysynth.metrics.core.reference import Reference
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

PROBE_SECONDS = 120  # for a node to start a worker and try the storage


class RayCluster:
    spread = staticmethod(spread)

    def __init__(self, settings: ClusterSettings, device: str, storage: CheckpointStore) -> None:
        self.settings, self.device, self.storage = settings, device, storage
        self.plan = plan_resources(settings, device)
        self.scorers = start_scorers(self.plan.metric_actors)
        _check_nodes(storage)

    def pool(self, reference: Reference) -> MetricPool:
        return MetricPool(self.scorers, reference)

    def search(
        self,
        name: str,
        reference: Reference,
        model: str,
        fixed: dict[str, Any],
        seed: int,
        space: Mapping[str, list[Any] | Bounds],
        first: Point | None,
        settings: SearchSettings,
        observer: TrialObserver,
    ) -> None:
        """Fit on the reference's training rows, and score on its holdout."""
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        trial, at_rungs = self.plan.trial, settings.scheduler == "asha"
        scoring = TrialScoring(self.pool(reference), settings.objective, at_rungs)
        fit = FitTask(ray.put(reference.train), model, fixed, seed, trial.cpus, scoring)
        search(fit, points(space, first, seed), settings, trial, self.storage / name, observer)

    def fit(
        self,
        name: str,
        survey: Survey,
        model: str,
        settings: dict[str, Any],
        seed: int,
        start: Synthesizer | None,
        follow: Callable[[Report], None],
    ) -> Synthesizer:
        """A fit of the same name carries on from its last checkpoint."""
        from raysynth.backends.ray.trainer import fit_final  # Ray Train takes seconds to import

        # Nodes may have gone since the start.
        CapacityWatch(replace(self.plan.final, cpus=self.settings.final_cpus or 1)).wait_for_room()
        needs = plan_resources(self.settings, self.device).final
        fit = FitTask(ray.put(survey), model, settings, seed, needs.cpus, start=ray.put(start))
        return fit_final(fit, needs, self.storage / name / "final", follow)

    def fit_directly(
        self, survey: Survey, model: str, settings: dict[str, Any], seed: int
    ) -> Synthesizer:
        """As one Ray task, which starts sooner than Ray Train but has no checkpoints."""
        needs = replace(plan_resources(self.settings, self.device).final, workers=1)
        task = ray.remote(fit_alone).options(num_cpus=needs.cpus, num_gpus=needs.gpus)
        return result_of(task.remote(ray.put(survey), model, settings, seed, needs.cpus), needs)

    def fit_baselines(
        self, baselines: list[tuple[str, BaselineSettings]], survey: Survey, seed: int
    ) -> list[tuple[Any, float] | str]:
        """In parallel. Each gives its fitted model and CPU seconds, or why it failed."""
        needs, stored = self.plan.trial, ray.put(survey)
        task = ray.remote(_fit_baseline).options(num_cpus=needs.cpus, num_gpus=needs.gpus)
        return ray.get([task.remote(model, chosen, stored, seed) for model, chosen in baselines])


def _check_nodes(storage: CheckpointStore) -> None:
    """Every other node must have raysynth, and reach the storage."""
    here = ray.get_runtime_context().get_node_id()
    probe = ray.remote(num_cpus=0)(CheckpointStore.usable)
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    answers = [
        probe.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(storage)
        for node in others
    ]
    for node, answer in zip(others, answers, strict=True):
        address = node["NodeManagerAddress"]
        try:
            usable = ray.get(answer, timeout=PROBE_SECONDS)
        except ray.exceptions.GetTimeoutError:
            usable = False
        except ray.exceptions.RayError as error:
            raise InputError(f"node {address} cannot run raysynth; install it there") from error
        if not usable:
            raise InputError(
                f"setting cluster.storage: node {address} cannot use {storage.path}; "
                "name a folder or an S3 address that every node can write to"
            )


def _fit_baseline(
    model: str, settings: BaselineSettings, survey: Survey, seed: int
) -> tuple[Any, float] | str:
    start = time.process_time()
    try:
        return fit_baseline(model, settings, survey, seed), time.process_time() - start
    except Exception as error:
        return f"SDV stopped with {type(error).__name__}"  # its message might quote an answer
