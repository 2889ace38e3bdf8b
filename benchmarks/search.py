"""A search on one core and on two, and without Ray and MLflow: `python -m benchmarks.search`.

Each is a process of its own, timed from start to end, and all try the same settings to the end.
The first two run side by side, a core each. They swap cores every few seconds, as a virtual
machine's cores can differ in speed by more than Ray costs.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from benchmarks.processes import cost_of
from benchmarks.surveys import bench_folder, columns

CASES = {"plain loop": [0], "one core": [1], "two cores": [0, 1]}
SWAP_SECONDS = 5


def prepared(survey, trials, cores):
    from raysynth.jobs.data_split import DataSplit
    from raysynth.jobs.job import read_job

    data = {"path": bench_folder(survey) / "train.csv.gz", **columns(survey)}
    search = {"trials": trials, "scheduler": "none"}
    job = read_job(None, {"data": data, "seed": 0, "search": search, "cluster": {"cpus": cores}})
    return job, DataSplit.of(job.data.read(), job, search=True)


def plain(job, split):
    import raysynth as rs
    from raysynth.backends.ray.search import points
    from raysynth.metrics.objective import rows_to_score, score_trial

    real, objective, scores = split.search, job.search.objective, []
    spent = {"fit": 0.0, "score": 0.0}
    for point in islice(points(job.space(), job.first_point(), job.seed), job.search.trials):
        start = time.process_time()
        model = rs.Synthesizer(seed=job.seed, **point).fit(real.train)
        spent["fit"] += (fitted := time.process_time()) - start
        rows = model.sample(rows_to_score(len(real.holdout), objective), job.seed)
        scores.append((score_trial(real, real.train.read_like(rows), objective, 0), point))
        spent["score"] += time.process_time() - fitted
    print(
        "CPU seconds a trial:", {name: round(one / len(scores), 1) for name, one in spent.items()}
    )
    return min(scores, key=lambda one: one[0]["objective"])[1]


def on_ray(job, split):
    from raysynth.backends import Addresses
    from raysynth.jobs.context import job_context
    from raysynth.jobs.tuning import search
    from raysynth.jobs.workspace import open_workspace

    with tempfile.TemporaryDirectory() as folder, open_workspace(Path(folder)) as workspace:
        job = workspace.begin("search", job, split.whole, overwrite=False)
        addresses = Addresses(tracking=f"sqlite:///{folder}/mlflow.db")
        with job_context(job, addresses, workspace, "search") as context:
            start = time.process_time()
            winner = search(job, split.search, context, context.run, "search", None)[0]
            each = (time.process_time() - start) / job.search.trials
    print(f"The driver's CPU seconds a trial: {each:.2f}")
    return winner


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--survey", default="eph")
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--case", choices=CASES, help="run this one, untimed")
    chosen = parser.parse_args()
    if chosen.case:
        job, split = prepared(chosen.survey, chosen.trials, len(CASES[chosen.case]))
        print((plain if chosen.case == "plain loop" else on_ray)(job, split))
        return

    def timed(case):
        again = sys.executable, "-m", "benchmarks.search", *sys.argv[1:], "--case", case

        def cores():
            return {(core + int(time.time() / SWAP_SECONDS)) % 2 for core in CASES[case]}

        cost = cost_of(*again, cores=cores)
        print(f"{case}: {cost}", *cost.said.splitlines()[-2:], sep="\n  ", flush=True)
        return case, cost.seconds

    with ThreadPoolExecutor() as pool:
        seconds = dict(pool.map(timed, ["plain loop", "one core"]))
    seconds |= [timed("two cores")]
    print(f"Ray and MLflow add {seconds['one core'] / seconds['plain loop'] - 1:.1%}.")
    print(f"Two cores are {seconds['one core'] / seconds['two cores']:.2f} times as fast.")


if __name__ == "__main__":
    main()
