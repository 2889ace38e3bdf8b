"""Real kills, a real outage and a real full disk."""

import os
import shutil
import signal
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from safetensors import SafetensorError
from safetensors.torch import load_file

import raysynth as rs
from raysynth.cli.main import main
from raysynth.jobs.job import read_job
from raysynth.jobs.workspace import Workspace
from tests.jobs.conftest import FEW_SCORES

TRIALS, FINAL_EPOCHS, STATE = 5, 240, "state.safetensors"
JOB = f"""
model = "wgan-gp"
seed = 1
[data]
path = "survey.csv"
weight = "weight"
household = "household"
[settings]
epochs = 48
generator_width = 32
critic_width = 32
[final]
epochs = {FINAL_EPOCHS}
[search]
trials = {TRIALS}
scheduler = "none"
objective = "wasserstein"
[cluster]
cpus = 1
"""
PARENT, COMMAND = "wgan-gp run", ("run", "job.toml", "--out=out", *FEW_SCORES)


@pytest.fixture
def folder(planted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planted.frame.to_csv("survey.csv", index=False)
    Path("job.toml").write_text(JOB)
    return tmp_path


def kill(process, title):
    workers = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            workers += [child] * "".join(child.cmdline()[:1]).startswith(title)
    for worker in workers:
        worker.kill()
    assert workers


def checkpoints(out):
    """Ray deletes old ones meanwhile, which `rglob` would not survive."""
    return {Path(place, STATE) for place, _, names in os.walk(out) if STATE in names}


def epochs_done(checkpoint):
    with suppress(OSError, SafetensorError):
        return int(load_file(checkpoint)["epochs_done"])
    return 0


def assert_whole(out, runs):
    """Each run is there once and has ended, and the model is that of a fit that nothing stopped."""
    import mlflow

    assert sorted(runs.index) == [*(f"trial-{n + 1}" for n in range(TRIALS)), PARENT]
    assert set(runs.status) == {"FINISHED"}
    client = mlflow.MlflowClient()
    for name, run in runs.run_id.items():
        steps = [point.step for point in client.get_metric_history(run, "critic_loss")]
        assert sorted(steps) == list(range(1, 1 + (FINAL_EPOCHS if name == PARENT else 48)))
    assert len(client.search_model_versions()) == 1

    job = tomllib.loads((out / "job.toml").read_text())
    survey = rs.read_survey("survey.csv", "weight", "household")
    whole = rs.Synthesizer("wgan-gp", seed=job["seed"], **job["settings"]).fit(survey)
    np.testing.assert_equal(rs.load(out / "model").model.arrays, whole.model.arrays)
    assert not (out / ".raysynth").exists()


@pytest.fixture
def small_disk(folder):
    """The output folder on a disk of 16 MB, which only the job sees under that name.

    None where no file system may be mounted.
    """
    (folder / "out").mkdir()
    script = "mount -t tmpfs -o size=16m none out && echo mounted && exec cat"
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        yield None
        return
    with subprocess.Popen(
        ["unshare", "--mount", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        prefix = ["nsenter", f"--target={holder.pid}", "--mount", "--wd"]
        disk = SimpleNamespace(prefix=prefix, out=Path(f"/proc/{holder.pid}/cwd/out"))
        yield disk if holder.stdout.readline() else None


def test_a_run_outlives_its_workers_its_tracking_server_and_a_full_disk(
    folder, small_disk, command, journal, server, tracked
):
    """One job meets them all, as each start of Ray takes long."""
    out, prefix = (small_disk.out, small_disk.prefix) if small_disk else (folder / "out", ())
    arguments, finished = (*COMMAND, f"--tracking-uri={server.uri}"), []

    def until_the_disk_is_full(process):
        yield lambda: journal(out, "trial")
        with pytest.raises(OSError, match="No space"):
            (out / "ballast").write_bytes(bytes(2**24))

    def plot(process):
        earlier = len(journal(out, "tracked", action="points"))
        yield lambda: len(journal(out, "tracked", action="points")) > earlier
        kill(process, "ray::ImplicitFunc")
        yield lambda: len(journal(out, "trial")) > len(finished)
        kill(process, "ray::Scorer")
        server.stop()
        yield lambda: journal(out, "searched")
        assert journal(out, "trial")[: len(finished)] == finished
        assert len(journal(out, "trial")) == TRIALS
        server.start()
        yield lambda: journal(out, "tracked", action="points", run=PARENT)
        kill(process, "ray::RayTrainWorker")

    server.wait()
    if small_disk:
        full = command(folder, *arguments, plot=until_the_disk_is_full, prefix=prefix)
        assert full.status == 1, full.said
        assert "No space left" in full.said.splitlines()[-1]
        assert "Traceback" not in full.said
        finished += journal(out, "trial")
        assert 1 <= len(finished) < TRIALS
        (out / "ballast").unlink()
    run = command(folder, *arguments, plot=plot, prefix=prefix)
    assert (run.status, run.plot_ended) == (0, True), run.said
    assert_whole(out, tracked(server.uri))
    if not small_disk:
        pytest.skip("all passed but the full disk, which needs the right to mount a file system")


def test_the_same_command_resumes_after_a_kill_and_after_ctrl_c(
    folder, command, journal, tracked, planted, capsys
):
    out = folder / "out"

    def killed(process):
        yield lambda: journal(out, "job")
        assert main(list(COMMAND)) == 2
        assert "another run is working in out" in capsys.readouterr().err
        yield lambda: len(journal(out, "trial")) >= 2
        process.kill()

    def interrupted(process):
        yield lambda: journal(out, "tracked", action="points", run=PARENT)
        process.suspend()  # so that it misses a checkpoint's report
        heard = max(map(epochs_done, checkpoints(out)))
        yield lambda: max(map(epochs_done, checkpoints(out))) > heard
        process.send_signal(signal.SIGINT)
        process.resume()

    first = command(folder, *COMMAND, plot=killed)
    assert first.status == -signal.SIGKILL, first.said
    assert not first.survivors
    planted.frame[::-1].to_csv("sorted.csv", index=False)  # would be split otherwise
    for change in ("epochs=9", "data.path=sorted.csv"):
        assert main([*COMMAND, f"--set={change}"]) == 2
        assert "unfinished run of another job" in capsys.readouterr().err

    second = command(folder, *COMMAND, plot=interrupted)
    assert second.status == 130, second.said
    assert second.said.endswith("raysynth: interrupted\n")
    assert tracked(folder).status[PARENT] == "KILLED"
    assert not second.survivors
    assert not second.left  # not even what the killed attempt left
    assert len(journal(out, "trial")) == TRIALS
    for number in (1, 2):
        assert len(journal(out, "tracked", action="open", run=f"{PARENT}/trial-{number}")) == 1

    earlier = checkpoints(out)
    reached, fresh = max(map(epochs_done, earlier)), []

    def watched(process):
        yield (lambda: fresh.extend(map(epochs_done, checkpoints(out) - earlier)) or any(fresh))

    third = command(folder, *COMMAND, plot=watched)
    assert third.status == 0, third.said
    assert min(filter(None, fresh)) > reached > 0
    assert not any(title.startswith("ray::ImplicitFunc") for title in third.titles)
    assert_whole(out, tracked(folder))


def test_a_job_without_a_seed_resumes_with_the_one_that_it_drew(folder):
    jobs = [read_job(None, {"data": {"path": "survey.csv", "weight": "weight"}}) for _ in range(2)]
    survey = jobs[0].data.read()
    (folder / ".raysynth").mkdir()
    seeds = [Workspace(folder).begin("run", job, survey, overwrite=False).seed for job in jobs]
    assert seeds == [jobs[0].seed] * 2 != [jobs[1].seed] * 2
