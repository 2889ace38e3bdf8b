"""The WGAN paper's study on a benchmark survey: `python -m benchmarks.study SURVEY OUT`.

Runs jobs/paper-small.toml with the survey's own test part. It needs the extra `sdv`.
"""

import argparse
import tomllib
from pathlib import Path

from benchmarks.surveys import bench_folder, columns
from raysynth.backends import Addresses
from raysynth.generators.baselines import BASELINES
from raysynth.jobs.compare import compare
from raysynth.jobs.job import read_job
from raysynth.messages import messages_on_stderr

JOB = Path(__file__).parents[1] / "jobs" / "paper-small.toml"


def budget(survey):
    """The wide survey gets less of everything, and its baselines about as much time as ours."""
    if survey != "eph":
        return {}
    generators = [
        {"model": one, "settings": {"epochs": 4}} if one in list(BASELINES) else one
        for one in tomllib.loads(JOB.read_text())["compare"]["generators"]
    ]
    return {
        "search": {"trials": 2},
        "settings": {"epochs": 8},
        "final": {"epochs": 15},
        "compare": {"generators": generators, "generations": 1},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("survey")
    parser.add_argument("out", type=Path)
    parser.add_argument("--cpus", type=int)
    options = parser.parse_args()
    folder = bench_folder(options.survey)
    data = {"path": folder / "train.csv.gz", "holdout": folder / "test.csv.gz"}
    changes = {"seed": 0, "data": data | columns(options.survey), "cluster": {"cpus": options.cpus}}
    job = read_job(JOB, changes, budget(options.survey))
    with messages_on_stderr():
        print(compare(job, options.out, False, Addresses()).summary())
