"""Every verb and public function, on four sizes of survey: `python -m benchmarks.timings FOLDER`.

No default was tuned on the surveys' source, ACS 2018. The longer and the wider one are drawn from
a model of it, as repeated rows would be easier to fit than new ones.
"""

import argparse
import json
import os
import resource
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.processes import RAYSYNTH, cost_of
from benchmarks.surveys import raw_file

WEIGHT = "PWGTP"
SIZES = ["500 rows", "usual", "10 x rows", "10 x columns"]
DATA = f"data.csv --weight {WEIGHT}"
VERBS = {
    "--help": "--help",
    "a bad argument": "fit --epochs 3",
    "schema": f"schema {DATA} --out schema.toml",
    "fit": f"fit {DATA} --seed 0 --out model",
    "rules": "rules model",
    "sample --exclude": "sample model --exclude data.csv --seed 0 --out synthetic.csv",
    "sample --given, 500 rows": "sample model --given given.csv --seed 0 --out completed.csv",
    "evaluate": f"evaluate {DATA} synthetic.csv --holdout test.csv --out scores",
    "run --trials 0": f"run {DATA} --trials 0 --seed 0 --out run",
    "champion": "champion data",
    "run": f"run {DATA} --seed 0 --out searched",
    "compare": f"compare {DATA} --trials 0 --set compare.generators=['auto','trees']",
}
SLOW = ("run", "compare")  # timed on the first two sizes only


def prepare():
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


def functions():
    """Each call's seconds, and the process's peak memory so far."""
    found = {}

    def timed(name, call, *arguments, **options):
        start, result = time.monotonic(), call(*arguments, **options)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        found[name] = f"{time.monotonic() - start:.1f} s, {peak:.1f} GB"
        return result

    import raysynth as rs

    timed("imports", lambda: (rs.Synthesizer, rs.evaluate))
    survey = timed("read_survey", rs.read_survey, "data.csv", WEIGHT)
    timed("Survey", rs.Survey, pd.read_csv("data.csv"), WEIGHT)
    model = timed("fit", rs.Synthesizer(seed=0).fit, survey)
    timed("save and load", lambda: model.save("saved") or rs.load("saved"))
    rows = timed("sample", model.sample, seed=0, exclude=survey)
    result = timed("evaluate", rs.evaluate, survey, rows, "test.csv")
    timed("to_html", result.to_html, "report.html")
    print(json.dumps(found))


def measure(size):
    found = {}
    for name, words in VERBS.items():
        if name not in SLOW or size in SIZES[:2]:
            statuses = (2,) if name == "a bad argument" else (0,)
            found[name] = str(cost_of(*RAYSYNTH, *words.split(), statuses=statuses))
            print(size, name, found[name], file=sys.stderr, flush=True)
    said = cost_of(
        sys.executable, "-c", "from benchmarks.timings import functions; functions()"
    ).said
    return found | {f"Python: {k}": v for k, v in json.loads(said.splitlines()[-1]).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=SIZES)
    chosen = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path.cwd())
    (folder := chosen.folder.resolve()).mkdir()
    os.chdir(folder)
    prepare()
    table = {}
    for size in chosen.sizes:
        os.chdir(folder / size)
        table[size] = measure(size)
    print(pd.DataFrame(table).loc[list(next(iter(table.values()), {}))].to_csv(sep="|"))


if __name__ == "__main__":
    main()
