"""Every verb and public function, on four sizes of survey: `python -m benchmarks.timings FOLDER`.

No default was tuned on the surveys' source, ACS 2018. The longer and the wider one are drawn from
a model of it, as repeated rows would be easier to fit than new ones. This process imports nothing
large, since a child's peak memory starts at its parent's.
"""

import argparse
import json
import os
import resource
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from urllib.request import ProxyHandler, build_opener

import psutil

from benchmarks.processes import RAYSYNTH, Cost, cost_of, memory_of
from benchmarks.surveys import raw_file

WEIGHT, PORT = "PWGTP", 5077
SIZES = ["500 rows", "usual", "10 x rows", "10 x columns"]
DATA = f"data.csv --weight {WEIGHT}"
JOB = f'seed = 0\n[data]\npath = "data.csv"\nweight = "{WEIGHT}"\n[retrain]\nsettle_seconds = 0\n'
EVALUATE = f"evaluate {DATA} synthetic.csv --holdout test.csv --out scores --overwrite"
SAMPLE = "sample model --exclude data.csv --seed 0 --out synthetic.csv --overwrite"
VERBS = {
    "schema": f"schema {DATA} --out schema.toml",
    "fit": f"fit {DATA} --seed 0 --out model --overwrite",
    "rules": "rules model",
    "sample --exclude": SAMPLE,
    "sample --given": "sample model --given given.csv --seed 0 --out completed.csv",
    "sample --totals": "sample model --totals totals.csv --seed 0 --out population.csv",
    "evaluate": EVALUATE,
    "run JOB.toml --trials 2": "run job.toml --trials 2 --out run",
    "compare --trials 0": "compare job.toml --trials 0 --set compare.generators=['auto','trees']",
    "retrain --trials 0": "retrain job.toml --trials 0",
    "retrain, no new wave": "retrain job.toml",
    "champion": "champion data",
}
DEFAULT_RUN = f"run {DATA} --seed 0 --out searched"  # on the first two sizes


def prepare():
    import pandas as pd

    import raysynth as rs

    real = pd.read_csv(raw_file("acs_nist_national_2018"), dtype=str).sample(frac=1, random_state=0)
    model, rows = rs.Synthesizer(seed=0).fit(rs.Survey(real, WEIGHT)), len(real)
    sides = [model.sample(rows, seed).drop(columns=[WEIGHT, "WGTP"]) for seed in range(1, 10)]
    wide = [
        real.reset_index(drop=True),
        *(one.add_suffix(f"_{'abcdefghi'[n]}") for n, one in enumerate(sides)),
    ]
    frames = real[:625], real, model.sample(10 * rows, 0, oversample=True), pd.concat(wide, axis=1)
    for size, frame in zip(SIZES, frames, strict=True):
        Path(size).mkdir()
        cut = len(frame) * 4 // 5
        frame[:cut].to_csv(f"{size}/data.csv", index=False)
        frame[cut:].to_csv(f"{size}/test.csv", index=False)
        frame[["AGEP", "SEX"]][:500].to_csv(f"{size}/given.csv", index=False)
        zoned = frame[:cut].assign(zone=pd.RangeIndex(cut) // 1_000, unit="person")
        zoned.value_counts(["zone", "unit", "SEX", "OWN_RENT"]).to_csv(f"{size}/totals.csv")
        Path(size, "job.toml").write_text(JOB)


def functions():
    """Each call's seconds, and the process's peak memory so far."""
    found = {}

    def timed(name, call, *arguments, **options):
        start, result = time.monotonic(), call(*arguments, **options)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        found[f"Python: {name}"] = str(Cost(time.monotonic() - start, peak, ""))
        return result

    import raysynth as rs

    timed("imports", lambda: (rs.Synthesizer, rs.evaluate))
    survey = timed("read_survey", rs.read_survey, "data.csv", WEIGHT)
    timed("Survey", rs.Survey, survey.frame, WEIGHT)
    timed("split", survey.split, 0.2, 0)
    model = timed("fit", rs.Synthesizer(seed=0).fit, survey)
    timed("save and load", lambda: model.save("saved") or rs.load("saved"))
    rows = timed("sample", model.sample, seed=0, exclude=survey)
    result = timed("evaluate", rs.evaluate, survey, rows, "test.csv")
    timed("to_html", result.to_html, "report.html")
    print(json.dumps(found))


def in_child(function):
    return cost_of(sys.executable, "-c", f"from benchmarks.timings import *; {function}()").said


def verb(words, **options):
    return str(cost_of(*RAYSYNTH, *words.split(), **options))


def measure(size):
    verbs = VERBS | ({"run": DEFAULT_RUN} if size in SIZES[:2] else {})
    for name, words in verbs.items():
        yield name, verb(words)
    yield from json.loads(in_child("functions").splitlines()[-1]).items()


def first_runs():
    """With nothing of raysynth compiled, neither by Python nor by numba."""
    for cache in list(Path(os.environ["PYTHONPATH"], "raysynth").rglob("__pycache__")):
        shutil.rmtree(cache)
    for name in ("fit", "sample --exclude", "evaluate"):
        yield f"{name}, first run", verb(VERBS[name])


def until_the_ui_answers():
    start, opener = time.monotonic(), build_opener(ProxyHandler({}))
    process = psutil.Popen([*RAYSYNTH, "ui", f"--port={PORT}"], stderr=DEVNULL, stdout=DEVNULL)
    try:
        while process.poll() is None:
            with suppress(OSError), opener.open(f"http://127.0.0.1:{PORT}/health"):
                return str(Cost(time.monotonic() - start, memory_of(process) / 2**30, ""))
            time.sleep(0.1)
        raise SystemExit("raysynth ui stopped")
    finally:
        for member in process.children(recursive=True):
            member.kill()


def sizeless():
    yield "--help", verb("--help")
    yield "a bad argument", verb("fit data.csv --out other", statuses=(2,))
    yield "demo", verb("demo")
    yield "ui", until_the_ui_answers()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=SIZES)
    chosen = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path.cwd())
    (folder := chosen.folder.resolve()).mkdir()
    os.chdir(folder)
    in_child("prepare")
    table = {}
    for size in chosen.sizes:
        os.chdir(folder / size)
        parts = [first_runs(), measure(size), sizeless()] if size == SIZES[0] else [measure(size)]
        for part in parts:
            for name, cost in part:
                print(size, name, cost, sep="; ", file=sys.stderr, flush=True)
                table.setdefault(name, {})[size] = cost
    for name, costs in table.items():
        print("", name, *(costs.get(size, "") for size in chosen.sizes), "", sep=" | ")


if __name__ == "__main__":
    main()
