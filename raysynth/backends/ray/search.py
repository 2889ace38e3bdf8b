"""Random search with early stopping by asynchronous successive halving (ASHA), on Ray Tune.

Tune's own snapshots lag behind its trials, so it is never restored. The observer's record says
which trials are done, and a new search takes up the others.
"""

import math
import random
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from hashlib import sha256
from io import StringIO
from itertools import chain, count, islice, product
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from ray import tune
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from raysynth.backends.ray.fitting import RESTARTS, FitTask, Report
from raysynth.backends.ray.resources import CapacityWatch, WorkerResources
from raysynth.backends.ray.settings import Bounds, SearchSettings
from raysynth.backends.ray.storage import CheckpointStore
from raysynth.errors import LostWorkersError, RaysynthError
from raysynth.generators.base import ProcessGroup

Point = dict[str, Any]  # a value for each searched setting

LISTED_POINTS = 1_000  # a grid of up to this many is shuffled, so that no point is tried twice


class TrialObserver(Protocol):
    """Is told of every trial, in the driver. A trial whose worker died starts again."""

    def done(self) -> Mapping[int, list[tuple[int, float]]]:
        """The trials that earlier attempts ended, each with its objective at each rung."""

    def started(self, number: int, point: Point) -> None: ...

    def reported(self, number: int, report: Report) -> None: ...

    def ended(self, number: int, crashed: bool) -> None: ...


def points(
    space: Mapping[str, list[Any] | Bounds], first: Point | None, seed: int
) -> Iterator[Point]:
    """`first`, then random points. The seed fixes them, so a resumed search meets them again."""
    # The points are tracked and the seed is secret, so they follow from a hash of it.
    stream = int.from_bytes(sha256(str(seed).encode()).digest()[:4])
    lists = [values for values in space.values() if isinstance(values, list)]
    start = [first] if first else []
    if len(lists) == len(space) and math.prod(map(len, lists)) <= LISTED_POINTS:
        every = [dict(zip(space, values, strict=True)) for values in product(*lists)]
        random.Random(stream).shuffle(every)
        return chain(start, (point for point in every if point != first))
    domains = {name: _domain(values) for name, values in space.items()}
    rng = np.random.default_rng(stream)
    drawn = ({k: one.sample(random_state=rng) for k, one in domains.items()} for _ in count())
    return chain(start, drawn)


def _domain(values: list[Any] | Bounds) -> Any:
    if isinstance(values, list):
        return tune.choice(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return tune.lograndint(values.low, values.high + 1)
    return tune.loguniform(values.low, values.high)


def search(
    fit: FitTask,
    points: Iterator[Point],
    settings: SearchSettings,
    needs: WorkerResources,
    storage: CheckpointStore,
    observer: TrialObserver,
) -> None:
    """Try the points, each on top of the fit's own settings."""
    done = observer.done()
    left = (one for one in enumerate(islice(points, settings.most_trials), 1) if one[0] not in done)
    if (first := next(left, None)) is None:
        return
    if through_train := settings.use_train or needs.workers > 1:
        # The trial only drives Ray Train. If it held a CPU, its workers might never get one.
        trial = tune.with_resources(
            partial(_through_train, fit, needs, storage), {"memory": 1_000_000}
        )
    else:
        trial = tune.with_resources(partial(_directly, fit), {"cpu": needs.cpus, "gpu": needs.gpus})
    tuner = tune.Tuner(
        trial,
        tune_config=tune.TuneConfig(
            search_alg=_ListedPoints(chain([first], left)),
            max_concurrent_trials=max(1, needs.capacity()),
            scheduler=_asha(done) if settings.scheduler == "asha" else None,
            num_samples=-1,
            time_budget_s=settings.minutes and 60 * settings.minutes,
            reuse_actors=not through_train,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=storage.path,
            storage_filesystem=storage.files,
            callbacks=[_ObserverCallback(observer, CapacityWatch(needs))],
            failure_config=tune.FailureConfig(max_failures=RESTARTS),
            verbose=0,
        ),
    )
    try:
        with redirect_stdout(StringIO()):  # Tune prints a banner even when told to be quiet
            tuner.fit()
    except tune.TuneError as error:
        cause: BaseException | None = error  # Tune wraps the observer's errors, as of a full disk
        while cause and not isinstance(cause, OSError | RaysynthError):
            cause = cause.__context__
        raise cause or LostWorkersError("Ray Tune failed") from error


def _asha(done: Mapping[int, list[tuple[int, float]]]) -> ASHAScheduler:
    """At each rung the worse half stops. Earlier attempts' trials are replayed, to count too."""
    asha = ASHAScheduler("rung", "objective", "min", max_t=4, grace_period=1, reduction_factor=2)
    controller: Any = None
    for number, rungs in done.items():
        trial: Any = SimpleNamespace(trial_id=f"done-{number}")
        asha.on_trial_add(controller, trial)
        for rung, objective in rungs:
            asha.on_trial_result(controller, trial, {"rung": rung, "objective": objective})
    return asha


def _at_point(fit: FitTask, config: dict[str, Any]) -> FitTask:
    return replace(fit, settings=fit.settings | config["point"])


def _directly(fit: FitTask, config: dict[str, Any]) -> None:
    _at_point(fit, config).run(lambda report, state, model: tune.report(report), ProcessGroup())


def _through_train(
    fit: FitTask, needs: WorkerResources, storage: CheckpointStore, config: dict[str, Any]
) -> None:
    # Imported here, so that direct trials do not pay for Ray Train's start.
    from raysynth.backends.ray.trainer import build_trainer

    own = storage / f"trial-{config['number']}"
    build_trainer(_at_point(fit, config), needs, own, TuneReportCallback()).fit()


class _DriverOnly:
    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher and callbacks, but these hold iterators and open files."""
        return {}


class _ListedPoints(_DriverOnly, Searcher):
    def __init__(self, points: Iterator[tuple[int, Point]]) -> None:
        super().__init__()
        self.points = points

    def suggest(self, trial_id: str) -> Any:
        number, point = next(self.points, (0, None))
        return {"number": number, "point": point} if number else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """A random search learns nothing from results."""


class _ObserverCallback(_DriverOnly, tune.Callback):
    def __init__(self, observer: TrialObserver, watch: CapacityWatch) -> None:
        self.observer, self.watch = observer, watch

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        self.watch.check()

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.observer.started(trial.config["number"], trial.config["point"])

    def on_trial_result(
        self, iteration: int, trials: list, trial: Any, result: Report, **info: Any
    ) -> None:
        self.observer.reported(trial.config["number"], result)

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.observer.ended(trial.config["number"], crashed=False)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self.observer.ended(trial.config["number"], crashed=True)
