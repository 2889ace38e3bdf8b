"""A job's MLflow runs. They are written to its journal, from which the uploader sends them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raysynth.journal import Journal

TRACKED = "tracked"  # the kind of these records


class RunLog:
    """The open runs and logged points in the journal, also from before the job was resumed."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.running: set[str] = set()
        self.points: dict[str, set[tuple[str, float, int]]] = defaultdict(set)
        for record in journal.find(TRACKED):
            self._note(record["run"], record["action"], record["value"])

    def open(self, path: str) -> "TrackedRun":
        self.add(path, "open", None)
        return TrackedRun(path, self)

    def add(self, run: str, action: str, value: Any) -> None:
        self.journal.add(TRACKED, run=run, action=action, value=value, time=int(1000 * time.time()))
        self._note(run, action, value)

    def _note(self, run: str, action: str, value: Any) -> None:
        if action == "open":
            self.running.add(run)
        elif action == "end":
            self.running.discard(run)
        elif action == "points":
            self.points[run].update(map(tuple, value))


@dataclass(frozen=True)
class TrackedRun:
    """An MLflow run, known by a path (`parent/child`), so that a resumed job finds it again."""

    path: str
    _log: RunLog

    def child(self, name: str) -> "TrackedRun":
        return self._log.open(f"{self.path}/{name}")

    def known_child(self, name: str) -> "TrackedRun":
        """A child that was opened before. Its status is left as it is."""
        return TrackedRun(f"{self.path}/{name}", self._log)

    @property
    def running(self) -> bool:
        return self.path in self._log.running

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        self._log.add(self.path, "settings", {k: str(v) for k, v in settings.items()})

    def log_points(self, points: Iterable[tuple[int, Mapping[str, float]]]) -> None:
        """Log the metrics at each step, but not those that a restarted fit has already logged."""
        given = [(k, float(v), int(step)) for step, values in points for k, v in values.items()]
        if new := [point for point in given if point not in self._log.points[self.path]]:
            self._log.add(self.path, "points", new)

    def log_file(self, path: Path) -> None:
        self._log.add(self.path, "file", str(path.resolve()))

    def tag(self, key: str, value: str) -> None:
        self._log.add(self.path, "tag", [key, value])

    def end(self, status: str) -> None:
        """End as FINISHED, FAILED or KILLED. Children that are still open end as KILLED."""
        for path in sorted(self._log.running, reverse=True):
            if f"{path}/".startswith(f"{self.path}/"):
                self._log.add(path, "end", status if path == self.path else "KILLED")
