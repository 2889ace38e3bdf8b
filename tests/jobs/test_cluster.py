"""Jobs on a head and a worker node, with a tracking server.

infra/try_services.sh runs these with PostgreSQL and S3, through the two variables below.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import raysynth as rs
from raysynth.backends.ray.session import EVERYWHERE, LOCAL
from raysynth.cli.main import main
from tests.jobs.conftest import SLOW_METRICS, free_port, kill_tree

TRACKING, STORAGE = map(os.environ.get, ("RAYSYNTH_TEST_TRACKING", "RAYSYNTH_TEST_STORAGE"))
RUN = (sys.executable, "-m", "raysynth", "run")
JOB = f"""
name = "two-nodes"
model = "autoregressive"
[data]
path = "survey.csv"
weight = "weight"
household = "household"
[search]
trials = 7
objective = "wasserstein"
[release]
rows = 250_000
ending = ".parquet"
[evaluation]
exact_rows = 2_000
subsample_rows = 500
repeats = 2
skip = {SLOW_METRICS}
"""


@pytest.fixture(scope="module")
def tracking(request):
    if TRACKING:
        return TRACKING
    server = request.getfixturevalue("server")
    server.wait()
    return server.uri


@pytest.fixture(scope="module")
def nodes():
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        secrets = {"HOME": home, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}
        environment = os.environ | EVERYWHERE | LOCAL | secrets | {"no_proxy": "127.0.0.1"}
        environment["RAY_TMPDIR"] = home
        ports = [str(free_port()) for _ in range(2)]
        process = psutil.Popen(
            [sys.executable, Path(__file__).with_name("nodes.py"), *ports],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        try:
            found = json.loads(process.stdout.readline())
            jobs = f"http://127.0.0.1:{ports[0]}"
            yield SimpleNamespace(**found, jobs=jobs, environment=environment, home=Path(home))
        finally:
            kill_tree(process)


@pytest.fixture(scope="module")
def folder(planted, tmp_path_factory):
    made = tmp_path_factory.mktemp("cluster")
    planted.frame.to_csv(made / "survey.csv", index=False)
    (made / "job.toml").write_text(JOB)
    return made


@pytest.fixture(scope="module")
def submitted(nodes, tracking, folder, journal):
    """The worker node is killed once it has finished a trial."""
    command = [*RUN, folder / "job.toml", "--out", folder / "out"]
    command += ["--seed=5", f"--tracking-uri={tracking}"]
    command += [f"--set=cluster.storage={STORAGE or folder / 'storage'}"]
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", f"--address={nodes.jobs}"]
    with (folder / "said.txt").open("w") as said:
        process = subprocess.Popen(
            [*submit, "--", *command], env=nodes.environment, stdout=said, stderr=said
        )
        while process.poll() is None:
            ended = [one["trial"] for one in journal(folder / "out", "trial")]
            if len({trial["node"] for trial in ended}) == 2:
                psutil.Process(nodes.raylet).kill()
                break
            time.sleep(0.1)
        assert process.wait(600) == 0, (folder / "said.txt").read_text()
    return len(ended)


def test_trials_run_on_both_nodes_and_outlive_one(submitted, tracking, tracked):
    runs = tracked(tracking)
    trials = runs[runs.index.str.startswith("trial-")]
    assert submitted < len(trials) == trials.index.nunique() == 7
    assert trials["tags.node"].nunique() == 2
    assert set(trials["tags.status"]) <= {"finished", "stopped"}
    assert runs.status["autoregressive run"] == "FINISHED"
    assert "RUNNING" not in set(runs.status)


def test_the_data_is_in_no_file_of_rays_and_no_checkpoint_is_left(
    submitted, nodes, planted, folder
):
    assert not planted.found_in(nodes.home)
    assert not list(folder.glob("storage/*"))


def test_the_cluster_draws_the_rows_that_one_thread_does(submitted, folder, tracking, tracked):
    import mlflow

    survey = rs.read_survey(folder / "survey.csv", "weight", "household")
    tracked(tracking)
    model = mlflow.pyfunc.load_model("models:/two-nodes/1").unwrap_python_model().synthesizer
    alone = model.sample(250_000, 5, exclude=survey, spread=map)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "out/release/synthetic.parquet"), alone)
    scored = json.loads((folder / "out/scores.json").read_text())["files"]["synthetic"]["rows"]
    assert scored == pytest.approx(125_000, rel=0.02)


def test_resources_that_cannot_be_met_are_reported_at_the_start(nodes, tracking, folder):
    command = [*RUN, "job.toml", "--out=no", "--set=cluster.gpus=0.5"]
    command += [f"--ray-address={nodes.address}", f"--tracking-uri={tracking}"]
    done = subprocess.run(
        command, cwd=folder, env=nodes.environment, capture_output=True, text=True
    )
    assert done.returncode == 2, done.stderr
    assert "no room for 1 workers of 1 CPUs and 0.5 GPUs" in done.stderr
    assert not (folder / "no").exists()


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("--tracking-uri=http://user:hunter2@127.0.0.1:{port}", "tracking store cannot be used"),
        ("--ray-address=127.0.0.1:{port}", "no Ray cluster answers"),
        ("--ray-address=http://127.0.0.1:{port}", "ray job submit"),
        ("--set=cluster.storage=survey.csv/below", "cluster.storage"),
        ("--set=cluster.storage=s3://user:hunter2@bucket", "cluster.storage"),
        (
            "--set=cluster.storage=s3://bucket/x?scheme=http&region=r&endpoint_override=127.0.0.1:{port}",
            "cluster.storage",
        ),
    ],
)
def test_what_cannot_be_reached_is_reported_at_the_start(
    folder, tracking, argument, named, monkeypatch, capsys
):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking)
    assert main(["run", "job.toml", "--out=no", argument.format(port=free_port())]) == 2
    said = capsys.readouterr().err
    assert named in said.splitlines()[-1]
    assert "hunter2" not in said
    assert not (folder / "no").exists()
