import os
from contextlib import chdir
from pathlib import Path

import pytest

from raysynth.backends.mlflow.store import SWITCHES, open_registry
from raysynth.journal import Journal

os.environ.update(SWITCHES)


@pytest.fixture(autouse=True)
def no_named_store(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="session")
def model():
    return Path(__file__).parents[2] / "stored/3/model"


@pytest.fixture(scope="session")
def track(model, tmp_path_factory):
    def job(folder):
        """Track a report and a champion as a job in this folder does, and return the run's id."""
        from raysynth.backends.mlflow.uploader import MlflowUploader

        work = tmp_path_factory.mktemp("work")
        (work / "report.html").write_text("confidential")
        with chdir(folder), pytest.MonkeyPatch.context() as patch:
            patch.delenv("MLFLOW_TRACKING_URI", raising=False)
            with open_registry(None, "job") as registry:
                uploader = MlflowUploader(registry.connection, Journal(work / "j"), work.name, "")
                with uploader.parent_run("run") as run:
                    run.log_file(work / "report.html")
                registry.promote(registry.add(model, uploader.run_id("run"), {}))
                return uploader.run_id("run")

    return job


@pytest.fixture(scope="session")
def project(track, tmp_path_factory):
    """A folder in which one job ran, and that job's run."""
    folder = tmp_path_factory.mktemp("projects") / "a%20b c?d#é"
    folder.mkdir()
    return folder, track(folder)
