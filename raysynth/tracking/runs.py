"""A parent run for a job, and a child for each configuration.

What is logged goes to the job's journal first, and from there to MLflow.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raysynth.errors import RaysynthError
from raysynth.tracking.courier import KIND, Courier

Points = Iterable[tuple[int, Mapping[str, float]]]  # a step, and the values at it

PARTING_SECONDS = 10  # for the last messages of a job that failed


class _Logged:
    """What the journal holds already, from this attempt and from earlier ones."""

    def __init__(self, courier: Courier) -> None:
        self.courier = courier
        self.running: set[str] = set()
        self.points: dict[str, set[tuple[str, float, int]]] = defaultdict(set)
        for record in courier.journal.find(KIND):
            self._note(record["run"], record["action"], record["value"])

    def add(self, run: str, action: str, value: Any) -> None:
        self.courier.post(run=run, action=action, value=value, time=int(1000 * time.time()))
        self._note(run, action, value)

    def _note(self, run: str, action: str, value: Any) -> None:
        if action == "open":
            self.running.add(run)
        elif action == "end":
            self.running.discard(run)
        elif action == "points":
            self.points[run].update(map(tuple, value))


@dataclass(frozen=True)
class Run:
    """Known by its path of names, so that a resumed job carries on in the same runs."""

    path: str
    _logged: _Logged

    def child(self, name: str) -> "Run":
        self._logged.add(f"{self.path}/{name}", "open", None)
        return self.known_child(name)

    def known_child(self, name: str) -> "Run":
        """One that was opened before, as it is."""
        return Run(f"{self.path}/{name}", self._logged)

    @property
    def running(self) -> bool:
        return self.path in self._logged.running

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        self._logged.add(self.path, "settings", {k: str(v) for k, v in settings.items()})

    def log_points(self, points: Points) -> None:
        """Those that a restarted fit gives again are left out."""
        given = [(k, float(v), int(step)) for step, values in points for k, v in values.items()]
        if new := [point for point in given if point not in self._logged.points[self.path]]:
            self._logged.add(self.path, "points", new)

    def log_file(self, path: Path) -> None:
        self._logged.add(self.path, "file", str(path.resolve()))

    def tag(self, key: str, value: str) -> None:
        self._logged.add(self.path, "tag", [key, value])

    def end(self, status: str) -> None:
        """FINISHED, FAILED or KILLED. Children that still run are killed."""
        for path in sorted(self._logged.running, reverse=True):
            if f"{path}/".startswith(f"{self.path}/"):
                self._logged.add(path, "end", status if path == self.path else "KILLED")


@contextmanager
def parent_run(courier: Courier, name: str) -> Iterator[Run]:
    """The run ends with the block, whatever happens in it."""
    logged = _Logged(courier)
    logged.add(name, "open", None)
    run = Run(name, logged)
    try:
        yield run
    except BaseException as error:
        with suppress(RaysynthError, OSError):
            run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            courier.flush(PARTING_SECONDS)
        raise
    run.end("FINISHED")
    courier.flush()
