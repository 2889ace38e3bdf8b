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

from raysynth.backends.mlflow.uploader import KIND, MlflowUploader
from raysynth.errors import RaysynthError

Points = Iterable[tuple[int, Mapping[str, float]]]  # a step, and the values at it

PARTING_SECONDS = 10  # to wait for the last uploads of a job that failed


class _Logged:
    """The open runs and logged points in the journal, also from before the job was resumed."""

    def __init__(self, uploader: MlflowUploader) -> None:
        self.uploader = uploader
        self.running: set[str] = set()
        self.points: dict[str, set[tuple[str, float, int]]] = defaultdict(set)
        for record in uploader.journal.find(KIND):
            self._note(record["run"], record["action"], record["value"])

    def add(self, run: str, action: str, value: Any) -> None:
        self.uploader.post(run=run, action=action, value=value, time=int(1000 * time.time()))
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
    """An MLflow run, known by a path (`parent/child`), so that a resumed job finds it again."""

    path: str
    _logged: _Logged

    def child(self, name: str) -> "Run":
        self._logged.add(f"{self.path}/{name}", "open", None)
        return self.known_child(name)

    def known_child(self, name: str) -> "Run":
        """A child that was opened before. Its status is left as it is."""
        return Run(f"{self.path}/{name}", self._logged)

    @property
    def running(self) -> bool:
        return self.path in self._logged.running

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        self._logged.add(self.path, "settings", {k: str(v) for k, v in settings.items()})

    def log_points(self, points: Points) -> None:
        """Log metrics, without the points that a restarted fit has already logged."""
        given = [(k, float(v), int(step)) for step, values in points for k, v in values.items()]
        if new := [point for point in given if point not in self._logged.points[self.path]]:
            self._logged.add(self.path, "points", new)

    def log_file(self, path: Path) -> None:
        self._logged.add(self.path, "file", str(path.resolve()))

    def tag(self, key: str, value: str) -> None:
        self._logged.add(self.path, "tag", [key, value])

    def end(self, status: str) -> None:
        """End as FINISHED, FAILED or KILLED. Children that are still open end as KILLED."""
        for path in sorted(self._logged.running, reverse=True):
            if f"{path}/".startswith(f"{self.path}/"):
                self._logged.add(path, "end", status if path == self.path else "KILLED")


@contextmanager
def parent_run(uploader: MlflowUploader, name: str) -> Iterator[Run]:
    """The run ends with the block, whatever happens in it."""
    logged = _Logged(uploader)
    logged.add(name, "open", None)
    run = Run(name, logged)
    try:
        yield run
    except BaseException as error:
        with suppress(RaysynthError, OSError):
            run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            uploader.flush(PARTING_SECONDS)
        raise
    run.end("FINISHED")
    uploader.flush()
