"""raysynth beside its peers: the scores of the referee and the analyst, and CPU time.

    python -m benchmarks.peers [--python PEERS/bin/python] [--peers synthpop TabularARGN]

Each fit and sample is a process of its own on one thread. `seconds` are of the whole process, and
`working` leaves out imports and files. raysynth's figures are the mean of three seeds.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.surveys import NAMES, bench_folder, shared_folder

ROWS, WIDE_ROWS = 50_000, {"gss": 20_000}
SCORES = {
    "referee": ["tvd3", "impossible", "auc", "nearer"],
    "analyst": ["outside", "gross", "slopes", "error", "order", "edits"],
}
SYNTHPOP_ORDERS = {"acs": "numbers"}  # its better order of variables, where that is not `fewest`
PACKAGES = {"TabularARGN": "mostlyai", "GaussianCopula": "sdv", "CTGAN": "sdv", "TVAE": "sdv"}
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
OFFLINE = {"HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "true"}


def output_of(*command):
    environment = os.environ | ONE_THREAD | OFFLINE
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def scores_of(survey, files):
    """A line for each file; "real" stands for unseen real rows."""
    tables = []
    for scorer, names in SCORES.items():
        script = shared_folder() / f"{scorer}.py"
        lines = output_of(sys.executable, script, bench_folder(survey), *files, "--json")
        tables.append(pd.DataFrame(map(json.loads, lines.splitlines()))[names])
    return pd.concat(tables, axis=1)


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(python, generator, survey, seed, file):
    command = [python, "-m", "benchmarks.run_peer", generator, survey]
    command += [WIDE_ROWS.get(survey, ROWS), seed, file]
    if generator == "synthpop":
        script, order = shared_folder() / "peers/synthpop.R", SYNTHPOP_ORDERS.get(survey, "fewest")
        command = ["Rscript", script, bench_folder(survey), order, file]
    start = children_seconds()
    working = re.search(r"([\d.]+) CPU s", output_of(*command))
    return {"seconds": children_seconds() - start, "working": working and float(working[1])}


def is_installed(peer, python):
    if peer == "synthpop":
        return shutil.which("Rscript") is not None
    probe = subprocess.run([python, "-c", f"import {PACKAGES[peer]}"], capture_output=True)
    return not probe.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="of the peers' environment")
    peers = ["synthpop", *PACKAGES]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers[:3])
    parser.add_argument("--surveys", nargs="+", choices=[*NAMES, "scf", "gss"], default=NAMES)
    options = parser.parse_args()
    runs = [(sys.executable, "raysynth", seed) for seed in range(3)]
    for peer in options.peers:
        if is_installed(peer, options.python):
            runs.append((options.python, peer, 0))
        else:
            print(f"{peer} is not installed", file=sys.stderr)
    for survey in options.surveys:
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{number}.csv") for number in range(len(runs))]
            lines = [
                {"generator": generator, **measure(python, generator, survey, seed, file)}
                for (python, generator, seed), file in zip(runs, files, strict=True)
            ]
            table = pd.DataFrame([*lines, {"generator": "real rows"}])
            table = table.join(scores_of(survey, [*files, "real"]))
        means = table.groupby("generator", sort=False).mean()
        print(survey, means.round(3).to_string(na_rep=""), sep="\n", flush=True)


if __name__ == "__main__":
    main()
