"""raysynth beside the peers that are installed: the referee's scores, and CPU time.

    python -m benchmarks.peers [--python PEERS/bin/python] [--peers TabularARGN CTGAN]

Each fit and sample of 50,000 rows is a process of its own on one thread, timed from start to
end. raysynth's figures are the mean of three seeds.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.surveys import NAMES, bench_folder

ROWS = 50_000
SCORES = ["tvd3", "impossible", "auc", "nearer"]
PACKAGES = {"TabularARGN": "mostlyai", "GaussianCopula": "sdv", "CTGAN": "sdv", "TVAE": "sdv"}
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
OFFLINE = {"HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "true"}


def output_of(*command):
    environment = os.environ | ONE_THREAD | OFFLINE
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def referee(survey, file):
    folder = bench_folder(survey)
    scores = json.loads(
        output_of(sys.executable, folder.parents[2] / "referee.py", folder, file, "--json")
    )
    return {name: scores.get(name) for name in SCORES}


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(python, generator, survey, seed):
    with tempfile.TemporaryDirectory() as folder:
        file, start = Path(folder) / "rows.csv", children_seconds()
        output_of(python, "-m", "benchmarks.run_peer", generator, survey, ROWS, seed, file)
        seconds = children_seconds() - start
        line = {
            "survey": survey,
            "generator": generator,
            **referee(survey, file),
            "seconds": seconds,
        }
    print(line, file=sys.stderr)
    return line


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="of the peers' environment")
    parser.add_argument("--peers", nargs="*", choices=PACKAGES, default=list(PACKAGES)[:2])
    parser.add_argument("--surveys", nargs="+", choices=NAMES, default=NAMES)
    options = parser.parse_args()
    lines = [{"survey": s, "generator": "real rows", **referee(s, "real")} for s in options.surveys]
    for peer in options.peers:
        if subprocess.run(
            [options.python, "-c", f"import {PACKAGES[peer]}"], capture_output=True
        ).returncode:
            print(f"{peer} is not installed", file=sys.stderr)
        else:
            lines += [measure(options.python, peer, survey, 0) for survey in options.surveys]
    for survey in options.surveys:
        lines += [measure(sys.executable, "raysynth", survey, seed) for seed in range(3)]

    table = pd.DataFrame(lines).groupby(["survey", "generator"], sort=False).mean()
    ours = table.seconds.xs("raysynth", level="generator")
    table["times raysynth's"] = table.seconds.div(ours, level="survey")
    print(table.loc[list(options.surveys)].round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
