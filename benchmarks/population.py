"""Five million persons in households, drawn and written: `python -m benchmarks.population`.

The survey is 25 variables of EPH. The totals are of 2,000 zones, in the survey's proportions.
"""

import os
import tempfile

import numpy as np
import pandas as pd

import raysynth as rs
from benchmarks.processes import RAYSYNTH, cost_of
from benchmarks.surveys import raw_file

PERSONS, ZONES = 5_000_000, 2_000
KEY = ["CODUSU", "NRO_HOGAR"]
VARIABLES = (
    "REGION MAS_500 AGLOMERADO CH03 CH04 CH06 CH07 CH08 CH09 CH10 CH15 CH16 NIVEL_ED ESTADO "
    "CAT_OCUP CAT_INAC PP3E_TOT PP04A PP04B_COD PP04C PP07H P21 T_VI P47T ITF"
)


def census(people, rng):
    """For each zone: households by size, and persons by sex and age, each off by some percent."""
    sizes = people.groupby(KEY).CH04.transform("size")
    people = people.assign(
        household_size=sizes.clip(upper=5).astype(str).replace("5", "5+"),
        CH06=pd.cut(
            people.CH06,
            [-2, 14, 24, 44, 64, 200],
            labels=["-1|0-14", "15-24", "25-44", "45-64", "65+"],
        ),
    )
    shares = people.groupby("REGION").PONDERA.sum() / people.PONDERA.sum()
    tables = []
    for zone, region in enumerate(rng.choice(shares.index, ZONES, p=shares), 1):
        own = people[region == people.REGION]
        weights = own.PONDERA * PERSONS / ZONES / own.PONDERA.sum() * rng.uniform(0.5, 1.5)
        homes = weights[own.CH03 == 1].groupby(own.household_size).sum().round()
        persons = weights.groupby([own.CH04, own.CH06], observed=True).sum()
        persons = (persons * rng.uniform(0.95, 1.05, len(persons))).round()
        tables += [
            counts.rename("count")
            .reset_index()
            .astype(str)
            .assign(unit=unit, zone=zone, REGION=region)
            for unit, counts in (("household", homes), ("person", persons))
        ]
    return pd.concat(tables)


def main():
    names = [*KEY, "PONDERA", *VARIABLES.split()]
    people = pd.read_csv(raw_file("eph_2019q1"), usecols=names, dtype={"PP04B_COD": str})
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        people.to_csv("survey.csv", index=False)
        census(people, np.random.default_rng(0)).to_csv("totals.csv", index=False)
        rs.Synthesizer(seed=0).fit(rs.read_survey("survey.csv", "PONDERA", KEY)).save("model")
        for what in (f"--rows={PERSONS}", "--totals=totals.csv"):
            words = f"sample model {what} --exclude=survey.csv --seed=0 --out=a.parquet --overwrite"
            cost = cost_of(*RAYSYNTH, *words.split())
            print(f"{what}: {len(pd.read_parquet('a.parquet', columns=KEY)):,} rows, {cost}")
            print(cost.said, flush=True)


if __name__ == "__main__":
    main()
