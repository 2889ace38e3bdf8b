"""Reading a wide CSV and inferring its schema, against `pandas.read_csv` on the same file.

The file is four copies of Argentina's labour force survey, each with its own household keys.
Run `python -m benchmarks.reading`.
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.surveys import shared_folder
from raysynth.survey.survey import read_survey

ROWS, COPIES, REPEATS = 235_000, 4, 3


def write_file(path: Path) -> tuple[int, int]:
    shared = shared_folder()
    if shared is None:
        raise SystemExit("Set RAYSYNTH_SHARED to the folder that holds surveys/raw.")
    wave = pd.read_csv(shared / "surveys/raw/eph_2019q1.csv.gz", dtype=str, na_filter=False)
    copies = [wave.assign(CODUSU=wave["CODUSU"] + str(copy)) for copy in range(COPIES)]
    frame = pd.concat(copies)[:ROWS]
    frame.to_csv(path, index=False)
    return frame.shape


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """On the clock, and of processor time in all threads."""
    clock, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - clock, time.process_time() - processor


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        path = Path(folder) / "survey.csv"
        rows, columns = write_file(path)
        readers = {
            "pandas.read_csv": lambda: pd.read_csv(path),
            "raysynth.read_survey": lambda: read_survey(path, "PONDERA"),
        }
        rounds = [[seconds(reader) for reader in readers.values()] for _ in range(REPEATS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    print(f"{rows:,} rows by {columns} columns; the best of {REPEATS} runs, taken in turn")
    for name, (clock, processor) in zip(readers, best, strict=True):
        print(f"{name:22}{clock:6.2f} s{processor:8.2f} CPU s")
    print(f"ratio {best[1][0] / best[0][0]:.2f} (the aim is at most 2)")


if __name__ == "__main__":
    main()
