"""The private folder of a job that has not finished: its lock, its journal and its checkpoints."""

import json
import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from raysynth.atomic import check_folder
from raysynth.backends.mlflow.runs import TRACKED
from raysynth.errors import InputError, UnusableModelError
from raysynth.jobs.job import Job
from raysynth.journal import Journal
from raysynth.messages import log
from raysynth.survey.survey import Survey

NAME, LOCK = ".raysynth", "lock"
# These may change between attempts, as no trial or fit depends on them.
FREE_TO_CHANGE = {"cluster", "release", "evaluation"}


class Workspace:
    def __init__(self, out: Path) -> None:
        self.folder = (out / NAME).resolve()
        self.journal = Journal(self.folder / "journal.jsonl")

    @property
    def id(self) -> str:
        return str(self.journal.records[0]["id"])

    @property
    def secret(self) -> str:
        """Names Ray's private folder. Unlike `id`, it is never sent to MLflow."""
        return str(self.journal.records[0]["secret"])

    @property
    def place(self) -> str:
        """A hash of the machine and folder, by which a later job knows that this one is dead."""
        return sha256(f"{socket.gethostname()}:{self.folder}".encode()).hexdigest()[:16]

    @property
    def started(self) -> bool:
        return bool(self.journal.find(TRACKED))

    def begin(self, verb: str, job: Job, survey: Survey, overwrite: bool) -> Job:
        """Take up the same job where it stopped, with its seed, or else start anew."""
        digest = _job_digest(verb, job, survey)
        if same := self.journal.find("job", mark=digest):
            log.info("Resuming the unfinished run.")
            return job.model_copy(update={"seed": same[0]["seed"]})
        if self.journal.find(TRACKED, action="points") and not overwrite:
            raise InputError(
                f"{self.folder.parent} holds an unfinished run of another job, other data or "
                "another raysynth; repeat its command to finish it, or discard it with --overwrite"
            )
        secret = self.secret if self.journal.records else secrets.token_hex(8)
        stores = self.journal.find("storage")
        self.journal.path.unlink()
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
        self.journal = Journal(self.journal.path)
        self.journal.add("job", mark=digest, seed=job.seed, id=secrets.token_hex(8), secret=secret)
        for store in stores:  # so that the discarded job's checkpoints are deleted too
            self.journal.add(**store)
        return job


@contextmanager
def open_workspace(out: Path) -> Iterator[Workspace]:
    """The private folder stays if, and only if, there is a run to resume."""
    check_folder(out)
    made = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    (out / NAME).mkdir(mode=0o700, exist_ok=True)
    try:
        lock = FileLock(out / NAME / LOCK).acquire(timeout=0)
    except Timeout as error:
        message = f"another run is working in {out}; wait, or choose another --out"
        raise InputError(message) from error
    with lock:
        workspace, unfinished = Workspace(out), False
        try:
            yield workspace
        except BaseException as error:
            unfinished = workspace.started
            if unfinished and isinstance(error, UnusableModelError):
                log.info(f"To try this job with another seed, delete {out / NAME}.")
            elif unfinished and not isinstance(error, InputError):
                log.info("The finished training is kept, and the same command resumes the run.")
            raise
        finally:
            if not unfinished:
                workspace.journal.path.unlink()  # first, so that nothing is half resumable
                shutil.rmtree(workspace.folder, ignore_errors=True)
                with suppress(OSError):
                    if made:
                        out.rmdir()


def _job_digest(verb: str, job: Job, survey: Survey) -> str:
    """A hash of all that must be the same for a job to be resumed."""
    unset = {"seed"} - job.model_fields_set
    settings = job.model_dump(mode="json", exclude=FREE_TO_CHANGE | unset)
    del settings["data"]  # the survey stands for it, wherever its file lies
    facts = [verb, version("raysynth"), settings, survey.schema.model_dump(mode="json")]
    rows = survey.row_hashes().tobytes()  # in their order, by which the split goes
    return sha256(json.dumps([*facts, bool(job.data.holdout)]).encode() + rows).hexdigest()
