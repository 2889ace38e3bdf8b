"""What a job does on a running Ray: search, fit and score."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysynth.backends.ray.fitting import Fit, Report, Scoring
from raysynth.backends.ray.pool import MetricPool, start_scorers
from raysynth.backends.ray.resources import Watch, plan
from raysynth.backends.ray.search import Observer, search
from raysynth.backends.ray.settings import Bounds, ClusterSettings, SearchSettings
from raysynth.backends.ray.space import Point, points
from raysynth.backends.ray.spread import spread
from raysynth.backends.ray.storage import Storage
from raysynth.errors import InputError
from raysynth.generators.baselines import BaselineSettings, fit_baseline
from raysynth.metrics.core.reference import Reference
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer

PROBE_SECONDS = 120


class Cluster:
    spread = staticmethod(spread)

    def __init__(self, settings: ClusterSettings, device: str, storage: Storage) -> None:
        self.settings, self.device, self.storage = settings, device, storage
        self.resources = plan(settings, device)
        self.scorers = start_scorers(self.resources.metric_actors)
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
        observer: Observer,
    ) -> None:
        """Fit on the reference's training rows, and score on its holdout."""
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        crew = self.resources.trial
        scoring = Scoring(self.pool(reference), settings.objective, settings.scheduler == "asha")
        fit = Fit(ray.put(reference.train), model, fixed, seed, crew.cpus, scoring)
        search(fit, points(space, first, seed), settings, crew, self.storage / name, observer)

    def fit(
        self,
        name: str,
        survey: Survey,
        model: str,
        settings: dict[str, Any],
        seed: int,
        start: Synthesizer | None,
        on_report: Callable[[Report], None],
    ) -> Synthesizer:
        """A fit of the same name carries on from its last checkpoint."""
        from raysynth.backends.ray.trainer import fit_final  # Ray Train takes seconds to import

        # Nodes may have gone since the start.
        Watch(replace(self.resources.final, cpus=self.settings.final_cpus or 1)).wait_for_room()
        crew = plan(self.settings, self.device).final
        fit = Fit(ray.put(survey), model, settings, seed, crew.cpus, start=ray.put(start))
        return fit_final(fit, crew, self.storage / name / "final", on_report)

    def fit_baselines(
        self, baselines: list[tuple[str, BaselineSettings]], survey: Survey, seed: int
    ) -> list[tuple[Any, float] | str]:
        """Side by side. Each gives its fitted model and CPU seconds, or why it failed."""
        crew, stored = self.resources.trial, ray.put(survey)
        task = ray.remote(_fit_baseline).options(num_cpus=crew.cpus, num_gpus=crew.gpus)
        return ray.get([task.remote(model, chosen, stored, seed) for model, chosen in baselines])


def _check_nodes(storage: Storage) -> None:
    """Every other node must have raysynth, and reach the storage."""
    here, probe = ray.get_runtime_context().get_node_id(), ray.remote(num_cpus=0)(Storage.usable)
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
        except ray.exceptions.RayError:
            raise InputError(f"node {address} cannot run raysynth; install it there") from None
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
