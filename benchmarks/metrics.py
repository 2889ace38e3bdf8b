"""The metrics beside the usual tools, on the eph survey at 12,133 rows a side.

Run on one thread: OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 python -m benchmarks.metrics [ROW ...]
The baselines hold dense distance matrices, and need about 8 GB. The tests use them as answers.
"""

import argparse
import contextlib
import io
import math
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import ot
import pandas as pd
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

import raysynth as rs
from benchmarks.surveys import read_bench
from raysynth.metrics.core.points import Points
from raysynth.metrics.core.reference import Reference, clip_numbers
from raysynth.metrics.fidelity.tables import CrossTables, all_leads, table_errors
from raysynth.metrics.geometry.cramer_von_mises import mean_criterion
from raysynth.metrics.geometry.neighbours import neighbour_scores
from raysynth.metrics.geometry.svdd import fit_sphere
from raysynth.metrics.geometry.wasserstein import wasserstein

SAMPLED_LEADS = 4  # pandas makes the tables of this many pairs, and its time is scaled up
SMALL_ROWS = 200


def one_hot(real, *surveys) -> list[np.ndarray]:
    """Dense rows of each survey: numbers scaled by `real`, and categories as indicators."""
    blocks = []
    for name, variable in real.variables.items():
        parts = [survey.variables[name] for survey in surveys]
        texts = np.concatenate([np.array([*one.labels, "a number"])[one.codes] for one in parts])
        if variable.numbers is None or len(set(texts)) > 1:
            blocks.append(pd.get_dummies(texts).to_numpy(float))
        if variable.numbers is not None:
            held = ~np.isnan(variable.numbers)
            numbers, weights = variable.numbers[held], real.weights[held]
            mean = np.average(numbers, weights=weights)
            deviation = np.average((numbers - mean) ** 2, weights=weights) ** 0.5 or 1
            scores = (np.concatenate([one.numbers for one in parts]) - mean) / deviation
            blocks.append(np.nan_to_num(scores)[:, None])
    return np.split(np.hstack(blocks), np.cumsum([len(survey) for survey in surveys])[:-1])


def evenly_weighted(points):
    return replace(points, weights=np.full(len(points), 1 / len(points)))


def first_numbers(points, count):
    return replace(points.numbers_only(), numbers=points.numbers[:count])


def plain_wasserstein(real, synthetic, real_weights, synthetic_weights) -> float:
    costs = ot.dist(real, synthetic, "euclidean")
    cost, log = ot.emd2(real_weights, synthetic_weights, costs, numItermax=10**10, log=True)
    assert log["result_code"] == 1, "POT did not converge"
    return cost


def pot_import_seconds() -> float:
    """In a fresh process that has loaded the metrics, with POT told to leave torch alone."""
    code = (
        "import time, raysynth.evaluation; start = time.process_time(); "
        "import ot; print(time.process_time() - start)"
    )
    environment = os.environ | {"POT_BACKEND_DISABLE_PYTORCH": "1"}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def one_class_svm(rows, weights, gamma, nu) -> OneClassSVM:
    return OneClassSVM(gamma=gamma, nu=nu).fit(rows, sample_weight=weights / weights.mean())


def plain_radius(machine: OneClassSVM) -> float:
    total = machine.dual_coef_.sum()
    a, rho = machine.dual_coef_[0] / total, machine.offset_[0] / total
    return np.sqrt(1 + a @ rbf_kernel(machine.support_vectors_, gamma=machine.gamma) @ a - 2 * rho)


def plain_total_variation(real: pd.DataFrame, synthetic: pd.DataFrame, variables: list) -> float:
    ours, theirs = (frame.groupby(variables)["weight"].sum() for frame in (real, synthetic))
    return ours.sub(theirs, fill_value=0).abs().sum() / 2


def plain_cramer_von_mises(real, synthetic, real_weights, synthetic_weights) -> float:
    def function(rows, weights, i, j):
        return ((rows[:, i] <= real[:, [i]]) & (rows[:, j] <= real[:, [j]])) @ weights

    gaps = [
        function(real, real_weights, *pair) - function(synthetic, synthetic_weights, *pair)
        for pair in combinations(range(real.shape[1]), 2)
    ]
    return np.mean(np.square(gaps) @ real_weights)


class Row(NamedTuple):
    work: str
    baseline: str
    theirs: float  # CPU seconds
    ours: float
    target: str
    check: str


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def gap(ours, theirs) -> str:
    ours, theirs = np.atleast_1d(ours), np.atleast_1d(theirs)
    return f"{ours[0]:.6g}; differs by {np.abs(ours / theirs - 1).max():.0e}"


def read_files(rows: int) -> list:
    """Training rows, twice as many as a side; spare real rows as the synthetic file; a holdout."""
    train = read_bench("eph")
    parts = train, *(train.read_like(read_bench("eph", name)) for name in ("spare", "test"))
    sizes = 2 * rows, rows, rows
    return [
        part.take(np.arange(min(size, len(part)))) for part, size in zip(parts, sizes, strict=True)
    ]


class Bench:
    """Each row of the table is run once."""

    def __init__(self, rows: int) -> None:
        self.size = rows
        self.train, self.other, self.test = read_files(rows)
        reference = Reference(self.train, self.test)
        self.limits = reference.limits
        self.rows = reference.holdout_rows, reference.encode(self.other)
        self.points = [Points.standardised(side) for side in self.rows]

    @cached_property
    def dense(self) -> list[np.ndarray]:
        """With outliers clipped, as the metrics see them."""
        train, test = map(clip_numbers, (self.train, self.test), self.limits)
        return one_hot(train, test, clip_numbers(self.other, self.limits[0]))

    @cached_property
    def wasserstein(self) -> Row:
        ours, spent = timed(wasserstein, *self.rows)
        theirs, took = timed(plain_wasserstein, *self.dense, *(one.weights for one in self.rows))
        return Row("exact Wasserstein-1", "POT dense", took, spent, "2.5", gap(ours, theirs))

    @cached_property
    def small_wasserstein(self) -> Row:
        """POT is as fast on such a problem once it is loaded, so this row counts its import."""
        sides = [one.take(np.arange(SMALL_ROWS)) for one in self.rows]
        ours, spent = timed(wasserstein, *sides)
        dense, weights = [one[:SMALL_ROWS] for one in self.dense], [one.weights for one in sides]
        theirs, took = timed(plain_wasserstein, *dense, *weights)
        loading = pot_import_seconds()
        work, baseline = f"Wasserstein-1, {SMALL_ROWS} rows", f"POT, {loading:.2f} s to import"
        return Row(work, baseline, took + loading, spent, "1", gap(ours, theirs))

    @cached_property
    def neighbours(self) -> Row:
        from prdc import compute_prdc

        # prdc takes no weights, so both run with equal ones.
        even = [evenly_weighted(points) for points in self.points]
        (density, coverage, _), spent = timed(neighbour_scores, *even, 5, len(self.train.variables))
        with contextlib.redirect_stdout(io.StringIO()):
            theirs, took = timed(compute_prdc, *self.dense, 5)
        check = gap([density[4], coverage[4]], [theirs["density"], theirs["coverage"]])
        return Row("density and coverage, all k", "prdc, one k", took, spent, "5", check)

    @cached_property
    def svdd(self) -> Row:
        gamma, real = 1 / len(self.train.variables), self.points[0]
        ours, spent = timed(fit_sphere, real, gamma, 0.05)
        machine, took = timed(one_class_svm, self.dense[0], real.weights, gamma, 0.05)
        check = gap(ours.radius, plain_radius(machine))
        return Row("SVDD, one file", "OneClassSVM", took, spent, "3", check)

    @cached_property
    def tables(self) -> Row:
        count = len(self.train.variables)
        leads = all_leads(count, 3)
        _, spent = timed(lambda: table_errors(CrossTables(*self.rows), leads))
        cells = CrossTables(*self.rows)
        some = [leads[i] for i in np.random.default_rng(0).permutation(len(leads))[:SAMPLED_LEADS]]
        triples = [cells.order[[*lead, k]] for lead in some for k in range(lead[1] + 1, count)]
        frames = [pd.DataFrame(one.levels.T).assign(weight=one.weights) for one in self.rows]
        theirs, took = timed(lambda: [plain_total_variation(*frames, list(t)) for t in triples])
        check = gap(table_errors(cells, some)["tvd"].mean(), np.mean(theirs))
        work, scale = f"all {math.comb(count, 3):,} three-way tables", math.comb(count, 3)
        return Row(work, "pandas, scaled up", took / len(triples) * scale, spent, "100", check)

    @cached_property
    def cvm(self) -> Row:
        coded = np.array([one.numbers is None for one in self.train.variables.values()])
        _, spent = timed(mean_criterion, *self.points, coded)
        pair = [first_numbers(points, 2) for points in self.points]
        columns, weights = [one.numbers.T for one in pair], [one.weights for one in pair]
        theirs, took = timed(plain_cramer_von_mises, *columns, *weights)
        check = gap(mean_criterion(*pair, coded[:0]), theirs)
        pairs = math.comb(len(self.points[0].numbers), 2)
        baseline, target = "numpy, numeric pairs, scaled up", "under Wasserstein's time"
        return Row("Cramér-von Mises, all pairs", baseline, took * pairs, spent, target, check)

    @cached_property
    def evaluation(self) -> Row:
        spent, memory = evaluate_apart(self.size, 1)
        took = self.wasserstein.theirs + self.neighbours.theirs + 2 * self.svdd.theirs
        work, baseline = "default evaluation and report", "POT + prdc + two OneClassSVMs"
        return Row(work, baseline, took, spent, "1, in 4 GB", f"peak {memory:.1f} GB")


def evaluate_apart(rows: int, copies: int) -> tuple[float, float]:
    """CPU seconds and peak GB, in a fresh process so that the peak is the evaluation's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(evaluate_with_report, rows, copies).result()


def evaluate_with_report(rows: int, copies: int) -> tuple[float, float]:
    files = [part.take(np.tile(np.arange(len(part)), copies)) for part in read_files(rows)]
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        rs.evaluate(*files).to_html(Path(folder) / "report.html")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return time.process_time() - start, peak


def main() -> None:
    names = [
        "wasserstein",
        "small_wasserstein",
        "neighbours",
        "svdd",
        "tables",
        "cvm",
        "evaluation",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chosen", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}")
    parser.add_argument("--rows", type=int, default=12_133, help="a side")
    parser.add_argument("--tenfold", action="store_true", help="also evaluate ten times the rows")
    arguments = parser.parse_args()
    if set(arguments.chosen).difference(names):
        parser.error(f"the rows are {', '.join(names)}")

    bench = Bench(arguments.rows)
    rs.evaluate(*read_files(200))  # compiles the kernels, which happens once for an installation
    print("| work | baseline | its CPU s | raysynth | times faster | target | value |")
    print("|---" * 7 + "|")
    for name in arguments.chosen or names:
        row = getattr(bench, name)
        times = f"{row.theirs:,.2f} | {row.ours:.2f} | {row.theirs / row.ours:,.1f}"
        print(f"| {row.work} | {row.baseline} | {times} | {row.target} | {row.check} |", flush=True)
    if arguments.tenfold:
        spent, memory = evaluate_apart(arguments.rows, 10)
        print(f"\nEvery row ten times: {spent:.0f} CPU s, peak {memory:.1f} GB (target: 6 GB).")


if __name__ == "__main__":
    main()
