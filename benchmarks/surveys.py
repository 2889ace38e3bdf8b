"""The public benchmark surveys, found through RAYSYNTH_SHARED."""

import json
import os
from pathlib import Path
from typing import Any

NAMES = ("eph", "acs", "recs")


def shared_folder() -> Path | None:
    folder = os.environ.get("RAYSYNTH_SHARED")
    return Path(folder) if folder and Path(folder).is_dir() else None


def bench_folder(name: str) -> Path:
    shared = shared_folder()
    if shared is None:
        raise SystemExit("Set RAYSYNTH_SHARED to the folder that holds surveys/bench.")
    return shared / "surveys" / "bench" / name


def columns(name: str) -> dict[str, Any]:
    """The weight, household key and column kinds, as keywords of `read_survey`."""
    return json.loads((bench_folder(name) / "columns.json").read_text())


def read_bench(name: str, part: str = "train") -> Any:
    import raysynth as rs

    return rs.read_survey(bench_folder(name) / f"{part}.csv.gz", **columns(name))


def simulated_survey(households=3_000, seed=0):
    import raysynth as rs
    from raysynth.survey import simulated

    sample = simulated.draw_sample(simulated.simulate_population(), households, seed)
    return rs.Survey(sample, simulated.WEIGHT, simulated.HOUSEHOLD, numeric=simulated.NUMERIC)


def raw_file(name):
    return Path(os.environ["RAYSYNTH_SHARED"]) / "surveys" / "raw" / f"{name}.csv.gz"
