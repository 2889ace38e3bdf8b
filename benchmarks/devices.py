"""Wall seconds of fit, sample and evaluate on one device, with the referee's scores.

python -m benchmarks.devices cuda SURVEY MODEL [MODEL ...]
CUDA_VISIBLE_DEVICES= python -m benchmarks.devices cpu SURVEY MODEL [MODEL ...]
"""

import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import raysynth as rs
from benchmarks.surveys import bench_folder, read_bench, shared_folder

ROWS = 50_000
SETTINGS = {"wgan-gp": {"epochs": 20}, "vae": {"epochs": 20}}


def timed(call, *arguments, **keywords):
    start = time.perf_counter()
    return call(*arguments, **keywords), round(time.perf_counter() - start, 1)


def main(device, name, *models):
    sys.path.append(str(shared_folder()))
    survey, holdout = read_bench(name), read_bench(name, "test")
    for model in models:
        synthesizer = rs.Synthesizer(model, seed=0, device=device, **SETTINGS.get(model, {}))
        synthesizer.fit(survey.take(range(500))).sample(100, 0)  # loads and compiles the kernels
        _, fit = timed(synthesizer.fit, survey)
        rows, sample = timed(synthesizer.sample, ROWS, 0)
        with tempfile.TemporaryDirectory() as folder:
            rows.to_csv(file := Path(folder, "rows.csv"), index=False)
            scores = import_module("referee").score(bench_folder(name), file)
        quality = f"tvd3 {scores['tvd3']:.2f} auc {scores['auc']:.3f}"
        print(device, name, model, f"fit {fit} sample {sample} {quality}", flush=True)
    rs.evaluate(survey.take(range(500)), rows[:500], holdout.take(range(500)))
    print(device, name, "evaluate", timed(rs.evaluate, survey, rows[: len(survey)], holdout)[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
