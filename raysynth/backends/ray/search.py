"""The random search, on Ray Tune.

Tune's own snapshots lag behind its trials, so it is never restored. The observer's record says
which trials are done, and a new search takes up the others.
"""

from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Protocol

from ray import tune
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from raysynth.backends.ray.fitting import RESTARTS, Fit, Report
from raysynth.backends.ray.resources import Watch, WorkerResources
from raysynth.backends.ray.settings import SearchSettings
from raysynth.backends.ray.space import Point
from raysynth.backends.ray.storage import Storage
from raysynth.errors import LostWorkersError, RaysynthError
from raysynth.generators.base import ProcessGroup


class Observer(Protocol):
    """Is told of every trial, in the driver. A trial whose worker died starts again."""

    def done(self) -> Mapping[int, list[tuple[int, float]]]:
        """The trials that earlier attempts ended, each with its objective at each rung."""

    def started(self, number: int, point: Point) -> None: ...

    def reported(self, number: int, report: Report) -> None: ...

    def ended(self, number: int, crashed: bool) -> None: ...


def search(
    fit: Fit,
    points: Iterator[Point],
    settings: SearchSettings,
    crew: WorkerResources,
    storage: Storage,
    observer: Observer,
) -> None:
    """Try the points, each on top of the fit's own settings."""
    done = observer.done()
    left = (one for one in enumerate(islice(points, settings.most_trials), 1) if one[0] not in done)
    if (first := next(left, None)) is None:
        return
    if through_train := settings.use_train or crew.workers > 1:
        # The trial only drives Ray Train. If it held a CPU, its workers might never get one.
        trial = tune.with_resources(
            partial(_through_train, fit, crew, storage), {"memory": 1_000_000}
        )
    else:
        trial = tune.with_resources(partial(_directly, fit), {"cpu": crew.cpus, "gpu": crew.gpus})
    tuner = tune.Tuner(
        trial,
        tune_config=tune.TuneConfig(
            search_alg=_Listed(chain([first], left)),
            max_concurrent_trials=max(1, crew.copies()),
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
            callbacks=[_Relay(observer, Watch(crew))],
            failure_config=tune.FailureConfig(max_failures=RESTARTS),
            verbose=0,
        ),
    )
    try:
        with redirect_stdout(StringIO()):  # Tune prints a banner even when told to be quiet
            tuner.fit()
    except tune.TuneError as error:
        raise _own_cause(error) or LostWorkersError("Ray Tune failed") from None


def _own_cause(error: BaseException | None) -> BaseException | None:
    """Tune wraps what the observer raises, such as a full disk's error."""
    while error and not isinstance(error, OSError | RaysynthError):
        error = error.__context__
    return error


def _asha(done: Mapping[int, list[tuple[int, float]]]) -> ASHAScheduler:
    """New trials are ranked against those of earlier attempts too."""
    asha = ASHAScheduler("rung", "objective", "min", max_t=4, grace_period=1, reduction_factor=2)
    controller: Any = None
    for number, rungs in done.items():
        trial: Any = SimpleNamespace(trial_id=f"done-{number}")
        asha.on_trial_add(controller, trial)
        for rung, objective in rungs:
            asha.on_trial_result(controller, trial, {"rung": rung, "objective": objective})
    return asha


def _with(fit: Fit, config: dict[str, Any]) -> Fit:
    return replace(fit, settings=fit.settings | config["point"])


def _directly(fit: Fit, config: dict[str, Any]) -> None:
    _with(fit, config).run(lambda report, state, model: tune.report(report), ProcessGroup())


def _through_train(
    fit: Fit, crew: WorkerResources, storage: Storage, config: dict[str, Any]
) -> None:
    # Imported here, so that direct trials do not pay for Ray Train's start.
    from raysynth.backends.ray.trainer import build_trainer

    own = storage / f"trial-{config['number']}"
    build_trainer(_with(fit, config), crew, own, TuneReportCallback()).fit()


class _InDriver:
    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher and callbacks, but these hold iterators and open files."""
        return {}


class _Listed(_InDriver, Searcher):
    def __init__(self, points: Iterator[tuple[int, Point]]) -> None:
        super().__init__()
        self.points = points

    def suggest(self, trial_id: str) -> Any:
        number, point = next(self.points, (0, None))
        return {"number": number, "point": point} if number else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """A random search learns nothing from results."""


class _Relay(_InDriver, tune.Callback):
    def __init__(self, observer: Observer, watch: Watch) -> None:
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
