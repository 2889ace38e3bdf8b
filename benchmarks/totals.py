"""A population of 200 zones, beside raking and cloning the sample: `python -m benchmarks.totals`.

Both get the same sample of the simulated population and the same census totals, and are scored
against the population itself.
"""

import argparse
import time
from itertools import combinations

import numpy as np
import pandas as pd

import raysynth as rs
from benchmarks.zoned import CONTROLS, banded, census, regions_of, set_against, with_zones
from raysynth.survey.simulated import NUMERIC, draw_sample, simulate_population

ZONES, SWEEPS = 200, 200
CROSSED = ["tenure", "household_size", "role", "sex", "age", "education", "status", "occupation"]
CROSSED += ["hours", "income"]


def raked_and_cloned(sample, totals, zones, seed):
    """Each zone rakes its region's households to its totals, and clones them by their weights."""
    rng, people, parts = np.random.default_rng(seed), banded(sample), []
    heads = people.drop_duplicates("household").set_index("household")
    kinds = totals.drop(columns=["zone", "count"]).drop_duplicates().reset_index(drop=True)
    adds = np.array([_adds(people, heads, kind.dropna()) for _, kind in kinds.iterrows()])
    wanted = totals.merge(kinds.reset_index()).pivot(index="zone", columns="index", values="count")
    for zone, region in zones.itertuples(index=False):
        own = np.flatnonzero(heads.region == region)
        weights = _raked(heads.weight.to_numpy()[own], adds[:, own], wanted.loc[zone].to_numpy())
        order = np.lexsort(adds[:, own])  # systematic rounding in this order keeps totals best
        copies = np.diff(np.floor(np.cumsum(weights[order]) + rng.random()), prepend=0).astype(int)
        parts.append(pd.DataFrame({"source": heads.index[own[order]].repeat(copies), "zone": zone}))
    clones = pd.concat(parts, ignore_index=True).rename_axis("household").reset_index()
    return clones.merge(sample.rename(columns={"household": "source"}), on="source")


def _adds(people, heads, kind):
    rows = heads.reset_index() if kind.pop("unit") == "household" else people
    met = (rows[kind.index].astype(str) == kind).all(axis=1)
    return met.groupby(rows.household).sum().reindex(heads.index).to_numpy()


def _raked(weights, adds, targets):
    """Minimum cross-entropy, a total at a time. The number of households comes last."""
    weights = weights * targets[0] / weights.sum()
    for _ in range(SWEEPS):
        for counts, target in zip(adds[::-1], targets[::-1], strict=True):
            if (reached := counts @ weights) > 1e-9:
                power = counts * reached / (counts**2 @ weights)
                weights *= (max(target, 1e-6) / reached) ** power
    return weights


def table_error(truth, people, within):
    """The mean total variation of the two-way tables that no total controls, within areas."""
    controlled = [set(names) for _, names in CONTROLS]
    errors = []
    for pair in combinations(CROSSED, 2):
        if set(pair) not in controlled:
            counts = [one.groupby([*within, *pair], dropna=False).size() for one in (truth, people)]
            errors.append(counts[0].sub(counts[1], fill_value=0).abs().sum() / 2 / len(truth))
    return 100 * np.mean(errors)


def coarse(people):
    incomes = np.digitize(people.income, [0, 1, 800, 1_500, 2_500, 4_000])
    hours = np.digitize(people.hours.astype(float).fillna(0), [1, 30, 45])
    return banded(people).assign(income=incomes, hours=hours)


def scores(truth, totals, people):
    lines = set_against(totals, people)
    off, of_households = (lines.reached - lines["count"]).abs(), lines.unit == "household"
    truth, people = coarse(truth), coarse(people)
    return {
        "household totals missed": (off[of_households] > 0).sum(),
        "person totals off, %": 100
        * off[~of_households].sum()
        / lines["count"][~of_households].sum(),
        "other tables by zone, %": table_error(truth, people, ["zone"]),
        "by region, %": table_error(truth, people, ["region"]),
        "overall, %": table_error(truth, people, []),
    }


def measure(seed):
    truth = with_zones(simulate_population(seed=seed), ZONES, seed)
    sample = draw_sample(truth.drop(columns="zone"), seed=seed)
    totals, zones = census(truth), regions_of(truth)

    def synthesised():
        survey = rs.Survey(sample, "weight", "household", numeric=NUMERIC)
        model = rs.Synthesizer(seed=seed).fit(survey)
        return model.sample(seed=seed, totals=totals, zones=zones, exclude=survey)

    found = {}
    for name, make in {
        "raysynth": synthesised,
        "raked and cloned": lambda: raked_and_cloned(sample, totals, zones, seed),
    }.items():
        start = time.process_time()
        people = make()
        found[name] = {"CPU seconds": time.process_time() - start} | scores(truth, totals, people)
    return pd.DataFrame(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    tables = [measure(seed) for seed in range(parser.parse_args().seeds)]
    print((sum(tables) / len(tables)).round(3).to_string())
