"""Uploads a journal's tracking records to MLflow in a thread, in order, retrying after errors.

Every upload is safe to repeat, so a job may be killed at any point and resumed.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from threading import Event

from mlflow.entities import Metric, Param, Run

from raysynth.backends.mlflow.connection import PATIENCE, PAUSE, MlflowConnection, outage
from raysynth.backends.mlflow.runs import TRACKED, RunLog, TrackedRun
from raysynth.background import in_background
from raysynth.errors import RaysynthError
from raysynth.journal import Journal, Record

# Run tags: the job's id, the run's path of names, a hash of the job's output folder, and the time
# of the job's last heartbeat.
JOB, PATH, PLACE, PULSE = (f"raysynth.{tag}" for tag in ("job", "path", "place", "pulse"))
HEARTBEAT_SECONDS = 60
DEAD_SECONDS = 3_600  # without a heartbeat, after which another job marks the run as killed
PARTING_SECONDS = 10  # to wait for the last uploads of a job that failed


class MlflowUploader:
    def __init__(
        self, connection: MlflowConnection, journal: Journal, job: str, place: str
    ) -> None:
        """`job` is an id that a resumed job keeps, and `place` a hash of its output folder."""
        self.connection, self.client, self.journal = connection, connection.client, journal
        self.job, self.place = job, place
        self._store = sha256((job + self.client.tracking_uri).encode()).hexdigest()
        marks = journal.find("delivered", store=self._store)
        self._next: int = marks[-1]["upto"] if marks else 0
        self._ids: dict[str, str] | None = None
        self._error: Exception | None = None
        self._heartbeat = time.monotonic()
        self._wake, self._closed = Event(), Event()

    @contextmanager
    def parent_run(self, name: str) -> Iterator[TrackedRun]:
        """Upload for the length of the block. The run ends with it, whatever happens in it."""
        run = RunLog(self.journal).open(name)
        in_background(self._work)
        try:
            yield run
        except BaseException as error:
            with suppress(RaysynthError, OSError):
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
                self.flush(PARTING_SECONDS)
            raise
        else:
            run.end("FINISHED")
            self.flush()
        finally:
            self._closed.set()

    def flush(self, patience: float = PATIENCE) -> None:
        """Wait until every record is uploaded. Give up after `patience` seconds of no progress."""
        reached, since = self._next, time.monotonic()
        while self._next < len(self.journal.records):
            self._wake.set()
            time.sleep(0.02)
            if self._next > reached:
                reached, since = self._next, time.monotonic()
            elif time.monotonic() > since + patience:
                raise outage(self._error) from self._error

    def run_id(self, path: str) -> str:
        return self._known()[path]

    def _work(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            try:
                self._deliver_all()
                self._wake.wait(PAUSE)
            except Exception as error:
                self._error, self._ids = error, None  # a failed call may still have made a run
                self._closed.wait(PAUSE)

    def _deliver_all(self) -> None:
        records = self.journal.records
        while self._next < len(records) and not self._closed.is_set():
            if (record := records[self._next])["kind"] == TRACKED:
                self._deliver(record)
                if record["action"] == "end":
                    self.journal.add("delivered", store=self._store, upto=self._next + 1)
            self._next += 1
        if time.monotonic() > self._heartbeat + HEARTBEAT_SECONDS:
            for path, run in self._known().items():
                if "/" not in path:
                    self.client.set_tag(run, PULSE, int(time.time()))
            self._heartbeat = time.monotonic()

    def _deliver(self, record: Record) -> None:
        client, value, moment = self.client, record["value"], record["time"]
        known = record["run"] in self._known()
        run = self._found_or_made(record["run"], moment)
        match record["action"]:
            case "open" if known:
                client.update_run(run, "RUNNING")
                client.set_tag(run, PULSE, int(time.time()))
            case "settings":
                client.log_batch(run, params=[Param(*pair) for pair in value.items()])
            case "points":
                client.log_batch(run, [Metric(k, v, moment, step) for k, v, step in value])
            case "file" if Path(value).exists():
                client.log_artifact(run, value)
                self.connection.make_private(client.get_run(run).info.artifact_uri)
            case "tag":
                client.set_tag(run, *value)
            case "end":
                client.set_terminated(run, value, moment)

    def _found_or_made(self, path: str, moment: int) -> str:
        """The run's id. A run that does not exist, or was deleted during the job, is created."""
        if path not in (ids := self._known()):
            ids[path] = self._create(path, moment)
        return ids[path]

    def _create(self, path: str, moment: int) -> str:
        parent, _, name = path.rpartition("/")
        tags = {JOB: self.job, PATH: path}
        if parent:
            tags["mlflow.parentRunId"] = self._found_or_made(parent, moment)
        else:
            self._end_abandoned()
            tags |= {PLACE: self.place, PULSE: str(int(time.time()))}
            tags["raysynth.version"] = version("raysynth")
        return self.client.create_run(self.connection.experiment, moment, tags, name).info.run_id

    def _known(self) -> dict[str, str]:
        """The ids of this job's runs, by path."""
        if (ids := self._ids) is None:
            found = self._search(f"tags.`{JOB}` = '{self.job}'")
            ids = self._ids = {run.data.tags[PATH]: run.info.run_id for run in found}
        return ids

    def _end_abandoned(self) -> None:
        """Mark as killed the runs of jobs that died and were never resumed.

        A job is dead if its heartbeat has stopped, or if this job now holds its output folder.
        """
        running = list(self._search("attributes.status = 'RUNNING'"))
        dead = {
            tags[JOB]
            for tags in (run.data.tags for run in running)
            if PLACE in tags
            and (tags[PLACE] == self.place or int(tags[PULSE]) < time.time() - DEAD_SECONDS)
        }
        for run in running:
            if run.data.tags.get(JOB) in dead:
                self.client.set_terminated(run.info.run_id, "KILLED")

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs(
                [self.connection.experiment], condition, page_token=token
            )
            yield from page
            if not (token := page.token):
                return
