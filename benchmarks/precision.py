"""WGAN-GP's quality in bfloat16 and in float32: `python -m benchmarks.precision [SURVEY]`."""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import raysynth as rs
from benchmarks.peers import ROWS, scores_of
from benchmarks.surveys import read_bench
from raysynth.io.files import write_table

EPOCHS = 76


def measure(name, precision, seed):
    start = time.process_time()
    model = rs.Synthesizer("wgan-gp", epochs=EPOCHS, precision=precision, seed=seed)
    model.fit(read_bench(name))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "rows.csv"
        write_table([model.sample(ROWS, seed)], file, model.model.schema)
        seconds = time.process_time() - start
        return {"precision": precision, **scores_of(name, [file]).iloc[0], "seconds": seconds}


if __name__ == "__main__":
    (name,) = sys.argv[1:] or ["acs"]
    lines = [measure(name, one, seed) for seed in range(3) for one in ("bfloat16", "float32")]
    print(pd.DataFrame(lines).groupby("precision").agg(["mean", "std"]).round(3).to_string())
