"""What a job does on a running Ray: search, fit and score."""

import logging
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray

from raysynth.cluster.fitting import Fit, Report, Scoring
from raysynth.cluster.pool import MetricPool
from raysynth.cluster.resources import plan
from raysynth.cluster.search import Observer, search
from raysynth.cluster.settings import Bounds, ClusterSettings, SearchSettings
from raysynth.cluster.trainer import fit_final
from raysynth.generators.baselines import BaselineSettings, fit_baseline
from raysynth.survey.survey import Survey
from raysynth.synthesizer import Synthesizer


class Cluster:
    def __init__(self, settings: ClusterSettings, device: str, work: Path) -> None:
        self.resources = plan(settings, device)
        self.pool = MetricPool(self.resources.metric_actors)
        self.storage = (settings.storage or str(work)).rstrip("/")
        for name in ("ray.tune", "ray.train"):
            logging.getLogger(name).setLevel(logging.ERROR)

    def trial(
        self, survey: Survey, model: str, fixed: dict[str, Any], seed: int, settings: SearchSettings
    ) -> Fit:
        """What all trials share. The pool must hold this survey and its validation part."""
        scoring = Scoring(self.pool, settings.objective, early=settings.scheduler == "asha")
        return Fit(ray.put(survey), model, fixed, seed, self.resources.trial.cpus, scoring)

    def search(
        self,
        fit: Fit,
        space: Mapping[str, list[Any] | Bounds],
        first: dict[str, Any] | None,
        settings: SearchSettings,
        observer: Observer,
    ) -> None:
        search(fit, space, first, settings, self.resources.trial, self._storage(), observer)

    def fit(
        self,
        survey: Survey,
        model: str,
        settings: dict[str, Any],
        seed: int,
        on_report: Callable[[Report], None],
    ) -> Synthesizer:
        crew = self.resources.final
        fit = Fit(ray.put(survey), model, settings, seed, crew.cpus)
        return fit_final(fit, crew, self._storage(), on_report)

    def fit_baselines(
        self, baselines: list[tuple[str, BaselineSettings]], survey: Survey, seed: int
    ) -> list[tuple[Any, float] | str]:
        """Side by side. Each gives its fitted model and CPU seconds, or why it failed."""
        crew, stored = self.resources.trial, ray.put(survey)
        task = ray.remote(_fit_baseline).options(num_cpus=crew.cpus, num_gpus=crew.gpus)
        return ray.get([task.remote(model, chosen, stored, seed) for model, chosen in baselines])

    def _storage(self) -> str:
        """A new folder each time, or Ray Train would resume another fit's checkpoint."""
        return f"{self.storage}/{secrets.token_hex(8)}"


def _fit_baseline(
    model: str, settings: BaselineSettings, survey: Survey, seed: int
) -> tuple[Any, float] | str:
    start = time.process_time()
    try:
        return fit_baseline(model, settings, survey, seed), time.process_time() - start
    except Exception as error:
        return f"SDV stopped with {type(error).__name__}"  # its message might quote an answer
