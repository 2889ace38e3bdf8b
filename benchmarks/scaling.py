"""How the default generator grows: `python -m benchmarks.scaling`.

Each case is a process of its own, so that its peak memory is its own. The larger surveys are
drawn from a model of the real one, as repeated rows would be easier to fit than new ones.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import raysynth as rs
from benchmarks.surveys import columns, read_bench
from raysynth.survey.files import write_table


def prepare(name, folder):
    survey = read_bench(name)
    model = rs.Synthesizer(seed=0, unit="person").fit(survey)
    model.save(folder / name)
    for times in (1, 10):
        rows = model.sample(times * len(survey), 0, oversample=True)
        write_table([rows], folder / f"{name}{times}.parquet", model.model.schema)


def fit_and_sample(name, folder, times):
    survey = rs.read_survey(folder / f"{name}{times}.parquet", **columns(name) | {"household": ()})
    return rs.Synthesizer(seed=0, unit="person").fit(survey).sample(seed=0)


def many_codes():
    rng, frame = np.random.default_rng(0), read_bench("acs").frame
    frame = frame.loc[frame.index.repeat(4)]
    frame["place"] = (frame.AGEP * 50 + rng.integers(700, size=len(frame))).to_numpy() % 5_000
    declared = columns("acs")
    declared["categorical"].append("place")
    rows = rs.Synthesizer(seed=0).fit(rs.Survey(frame, **declared)).sample(seed=0)
    print(f"{frame.place.nunique():,} codes in, {rows.place.nunique():,} out", file=sys.stderr)
    return rows


def million(folder):
    return rs.load(folder / "acs").sample(1_000_000, 0)


def measured(work, *arguments):
    start = time.process_time()
    rows = len(work(*arguments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"{rows:10,} rows {time.process_time() - start:7.1f} CPU s {peak:5.1f} GB"


def main():
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as temporary:
        folder, cases = Path(temporary), {}
        for name in ("acs", "eph"):
            pool.submit(prepare, name, folder).result()
            cases |= {
                f"{name}, fit and sample, x{n}": (fit_and_sample, name, folder, n) for n in (1, 10)
            }
        cases |= {"acs, sample": (million, folder), "acs with 5,000 codes": (many_codes,)}
        for title, case in cases.items():
            print(f"{title:28}{pool.submit(measured, *case).result()}", flush=True)


if __name__ == "__main__":
    main()
