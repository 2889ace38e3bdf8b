"""The simulated population in zones that differ from each other, and its census tables."""

import numpy as np
import pandas as pd

AGES = {"0-14": 0, "15-24": 15, "25-44": 25, "45-64": 45, "65+": 65}
# Each is a unit, and the variables that its table crosses.
CONTROLS = [
    ("household", []),
    ("household", ["household_size"]),
    ("household", ["tenure"]),
    ("person", ["sex", "age"]),
    ("person", ["status"]),
]


def with_zones(population, zones, seed=0):
    """Zones lie in regions, vary in size, and sort households by tenure, age, size and income."""
    rng, heads = np.random.default_rng(seed), population.drop_duplicates("household")
    homes = population.groupby("household")
    traits = np.column_stack(
        [heads.tenure == "rented", heads.age, homes.size(), np.log1p(homes.income.max().clip(0))]
    ).astype(float)
    traits = (traits - traits.mean(axis=0)) / traits.std(axis=0)
    regions = np.sort(heads.region.to_numpy())[np.linspace(0, len(heads) - 1, zones).astype(int)]
    pulls = traits @ rng.normal(0, 0.35, (4, zones)) + rng.normal(0, 0.5, zones)
    pulls[heads.region.to_numpy()[:, None] != regions] = -np.inf
    chosen = 101 + (pulls + rng.gumbel(size=pulls.shape)).argmax(axis=1)
    return population.assign(zone=population.household.map(pd.Series(chosen, heads.household)))


def banded(people):
    ages = pd.cut(people.age, [*AGES.values(), np.inf], right=False, labels=list(AGES))
    sizes = people.groupby("household").age.transform("size")
    return people.assign(age=ages.astype(str), household_size=sizes).fillna({"status": "(blank)"})


def census(people):
    """A tidy table of totals. A household's answers are those of its first member."""
    people = banded(people)
    units = {"person": people, "household": people.drop_duplicates("household")}
    tables = []
    for unit, names in CONTROLS:
        counts = units[unit].groupby(["zone", *names]).size()
        if names:
            counts = counts.reindex(pd.MultiIndex.from_product(counts.index.levels), fill_value=0)
        table = counts.rename("count").reset_index().astype(dict.fromkeys(names, str))
        tables.append(table.assign(unit=unit))
    return pd.concat(tables, ignore_index=True)


def regions_of(people):
    return people[["zone", "region"]].drop_duplicates()


def set_against(totals, people):
    """The totals, with what these people `reached` in each."""
    reached = census(people).rename(columns={"count": "reached"})
    return totals.merge(reached, how="left").fillna({"reached": 0})
