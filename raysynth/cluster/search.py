"""The random search, on Ray Tune."""

import math
import random
import zlib
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from hashlib import sha256
from io import StringIO
from itertools import product
from typing import Any, Protocol

from ray import tune
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import BasicVariantGenerator

from raysynth.cluster.fitting import Fit, Report
from raysynth.cluster.resources import Crew
from raysynth.cluster.settings import Bounds, SearchSettings
from raysynth.generators.base import Team

LISTED_POINTS = 1_000


class Observer(Protocol):
    """Is told of every trial, in the driver."""

    def started(self, trial: str, settings: dict[str, Any]) -> None: ...

    def reported(self, trial: str, report: Report) -> None: ...

    def ended(self, trial: str, crashed: bool) -> None: ...


def search(
    fit: Fit,
    space: Mapping[str, list[Any] | Bounds],
    first: dict[str, Any] | None,
    settings: SearchSettings,
    crew: Crew,
    storage: str,
    observer: Observer,
) -> None:
    """Try `first`, then random points of `space`, each on top of the fit's own settings."""
    if settings.use_train or crew.workers > 1:
        # The trial only drives Ray Train. If it held a CPU, its workers might never get one.
        trial = tune.with_resources(
            partial(_through_train, fit, crew, storage), {"memory": 1_000_000}
        )
    else:
        trial = tune.with_resources(partial(_directly, fit), {"cpu": crew.cpus, "gpu": crew.gpus})
    # The trials' settings are tracked, so they must not lead back to the seed.
    stream = int.from_bytes(sha256(str(fit.seed).encode()).digest()[:4])
    points, trials = _first_points(space, first, settings.most_trials, stream)
    asha = ASHAScheduler("rung", "objective", "min", max_t=4, grace_period=1, reduction_factor=2)
    tuner = tune.Tuner(
        trial,
        param_space={name: _domain(values) for name, values in space.items()},
        tune_config=tune.TuneConfig(
            search_alg=BasicVariantGenerator(points, crew.copies(), random_state=stream),
            scheduler=asha if settings.scheduler == "asha" else None,
            num_samples=trials,
            time_budget_s=settings.minutes and 60 * settings.minutes,
            reuse_actors=not (settings.use_train or crew.workers > 1),
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="search", storage_path=storage, callbacks=[_Relay(observer)], verbose=0
        ),
    )
    with redirect_stdout(StringIO()):  # Tune prints a banner even when told to be quiet
        tuner.fit()


def _first_points(
    space: Mapping[str, list[Any] | Bounds],
    first: dict[str, Any] | None,
    most: int | None,
    seed: int,
) -> tuple[list[dict[str, Any]], int]:
    """Points to start with, and how many trials to run. A small space is tried once through."""
    points = [first] if first else []
    lists = [values for values in space.values() if isinstance(values, list)]
    if len(lists) < len(space) or math.prod(map(len, lists)) > LISTED_POINTS:
        return points, most or -1
    every = [dict(zip(space, values, strict=True)) for values in product(*lists)]
    random.Random(seed).shuffle(every)
    points = [*points, *(point for point in every if point != first)][:most]
    return points, len(points)


def _domain(values: list[Any] | Bounds) -> Any:
    if isinstance(values, list):
        return tune.choice(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return tune.lograndint(values.low, values.high + 1)
    return tune.loguniform(values.low, values.high)


def _with(fit: Fit, point: dict[str, Any]) -> Fit:
    assert fit.scoring is not None
    lane = zlib.crc32(tune.get_context().get_trial_id().encode())
    return replace(fit, settings=fit.settings | point, scoring=replace(fit.scoring, lane=lane))


def _directly(fit: Fit, point: dict[str, Any]) -> None:
    _with(fit, point).run(lambda report, state, model: tune.report(report), Team())


def _through_train(fit: Fit, crew: Crew, storage: str, point: dict[str, Any]) -> None:
    # Imported here, so that direct trials do not pay for Ray Train's start.
    from raysynth.cluster.trainer import build_trainer

    name = f"trial-{tune.get_context().get_trial_id()}"
    build_trainer(_with(fit, point), crew, storage, name, TuneReportCallback()).fit()


class _Relay(tune.Callback):
    def __init__(self, observer: Observer) -> None:
        self.observer = observer

    def __getstate__(self) -> dict[str, Any]:
        """Tune saves its callbacks; an observer holds connections and stays in the driver."""
        return {}

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.observer.started(trial.trial_id, trial.config)

    def on_trial_result(
        self, iteration: int, trials: list, trial: Any, result: Report, **info: Any
    ) -> None:
        self.observer.reported(trial.trial_id, result)

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.observer.ended(trial.trial_id, crashed=False)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.observer.ended(trial.trial_id, crashed=True)
