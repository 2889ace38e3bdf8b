"""The WGAN paper's study on a benchmark survey: `python -m benchmarks.study SURVEY OUT [...]`.

Runs jobs/paper-small.toml with the survey's own test part. Further arguments go to
`raysynth compare`, which needs the extra `sdv` for its two baselines.
"""

import sys
from pathlib import Path

from benchmarks.surveys import bench_folder, column_arguments
from raysynth.cli.main import main

if __name__ == "__main__":
    survey, out, *more = sys.argv[1:]
    job, folder = Path(__file__).parents[1] / "jobs" / "paper-small.toml", bench_folder(survey)
    files = {"path": folder / "train.csv.gz", "holdout": folder / "test.csv.gz"}
    data = [*column_arguments(survey), *(f"--set=data.{k}={path}" for k, path in files.items())]
    sys.exit(main(["compare", str(job), f"--out={out}", "--seed=0", *data, *more]))
