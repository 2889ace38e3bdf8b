"""Households against persons alone, on raw public surveys: `python -m benchmarks.households`.

Each survey is split by household. Errors are against the holdout; the training households' own
error stands beside them.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd

import raysynth as rs
from benchmarks.surveys import raw_file
from raysynth.metrics.catalogue import METRICS
from raysynth.metrics.core.reference import Reference
from raysynth.metrics.core.settings import MetricSettings
from raysynth.metrics.findings import all_scores
from raysynth.metrics.scoring import ThreadPool, run_metrics

SURVEYS = {"eph_2019q1": ("PONDERA", ["CODUSU", "NRO_HOGAR"]), "casen_2020": ("expr", ["folio"])}
HEADS = {"eph_2019q1": "CH03 == 1"}
PERSONS = ["tables", "classifier", "impossible"]
SHOWN = ["tvd_1", "tvd_2", "tvd_3", "auc", "impossible_share"]
HOUSEHOLDS = [name for name, metric in METRICS.items() if metric.topic == "households"]
SHOWN += [score for name in HOUSEHOLDS for score in METRICS[name].measures]


def scores(reference, synthetic):
    names, pool = [*PERSONS, *HOUSEHOLDS], ThreadPool(reference)
    found = all_scores(run_metrics(names, reference, synthetic, MetricSettings(), 0, pool, False))
    return {name: found[name].value for name in SHOWN}


def measure(name, seed, units):
    weight, key = SURVEYS[name]
    train, holdout = rs.read_survey(raw_file(name), weight, key).split(0.2, seed)
    reference, real = Reference(train, holdout), train.frame
    found = {"training households": scores(reference, train)}
    for unit in units:
        start = time.process_time()
        model = rs.Synthesizer(seed=seed, unit=unit).fit(train)
        rows = model.sample(seed=seed, exclude=train, holdout=holdout)
        seconds = time.process_time() - start
        found[unit] = scores(reference, train.read_like(rows)) | {"CPU seconds": seconds}
        print(*model.notes, sep="\n", file=sys.stderr)
        if unit == "household":
            answers = real.groupby(key)[[*train.variables]].nunique(dropna=False)
            constant = answers.columns[(answers <= 1).all()]
            varying = rows.groupby(key)[list(constant)].nunique(dropna=False) > 1
            found[unit]["households with a varying constant"] = varying.any(axis=1).sum()
            if name in HEADS:
                heads = rows.eval(HEADS[name]).groupby([rows[part] for part in key]).sum()
                found[unit]["households without exactly one head"] = (heads != 1).sum()
    return pd.DataFrame(found, dtype=float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", default=list(SURVEYS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--units", nargs="+", default=["household", "person"])
    arguments = parser.parse_args()
    for name in arguments.surveys:
        tables = [measure(name, seed, arguments.units) for seed in range(arguments.seeds)]
        mean = pd.DataFrame(np.mean(tables, axis=0), tables[0].index, tables[0].columns)
        print(name, mean.round(5).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
