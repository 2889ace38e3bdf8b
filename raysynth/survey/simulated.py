"""A simulated labour force survey, drawn with unequal probabilities from a known population."""

from pathlib import Path

import numpy as np
import pandas as pd

from raysynth.atomic import staged
from raysynth.survey.members import owners, positions

WEIGHT = "weight"
HOUSEHOLD = "household"
NUMERIC = ("age", "hours", "earnings", "benefits", "income")

REGIONS = np.array(["01", "02", "03", "04", "05"])
REGION_SHARES = np.array([0.46, 0.26, 0.16, 0.08, 0.04])
# Small regions are oversampled. They are poorer, and schooling pays less there.
REGION_OVERSAMPLING = np.array([1.0, 1.5, 3.0, 6.0, 12.0])
REGION_UNEMPLOYMENT = np.array([0.04, 0.07, 0.11, 0.18, 0.26])
REGION_RETURN_TO_SCHOOLING = np.array([0.30, 0.26, 0.18, 0.08, 0.04])
EDUCATION = np.array(["primary", "secondary", "vocational", "university"])
NO_ANSWER = -9


def simulate_population(households: int = 60_000, seed: int = 0) -> pd.DataFrame:
    """Every person of a small country."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 4, 5], households, p=[0.3, 0.32, 0.17, 0.14, 0.07])
    household = owners(sizes)
    persons = len(household)
    member = positions(sizes) - 1
    region = rng.choice(len(REGIONS), households, p=REGION_SHARES)[household]
    rents = (rng.random(households) < 0.35)[household]

    head_age = np.where(
        sizes > 2, rng.integers(26, 58, households), rng.integers(20, 88, households)
    )
    partner_age = np.maximum(18, head_age[household] + rng.integers(-5, 5, persons))
    child_age = np.maximum(0, head_age[household] - rng.integers(20, 40, persons))
    age = np.select([member == 0, member == 1], [head_age[household], partner_age], child_age)
    adult = age >= 15
    female = rng.random(persons) < 0.51
    schooling = np.minimum(rng.binomial(3, 0.6 - 0.07 * region), np.where(age < 21, 1, 3))

    active = adult & (rng.random(persons) < np.select([age < 22, age < 65], [0.35, 0.82], 0.06))
    unemployed = active & (rng.random(persons) < REGION_UNEMPLOYMENT[region] * (0.7 + 0.9 * rents))
    employed = active & ~unemployed
    hours = _heaped_hours(rng.random(persons) < np.where(female, 0.35, 0.1), rng)
    log_wage = 2.4 + REGION_RETURN_TO_SCHOOLING[region] * schooling + rng.normal(0, 0.35, persons)
    earnings = employed * np.round(np.exp(log_wage) * hours * 4.3, -1)
    supported = ~employed & adult & ((age >= 65) | (rng.random(persons) < 0.2 + 0.4 * unemployed))
    benefits = supported * np.round(rng.lognormal(6.7, 0.4, persons))
    refused = employed & (rng.random(persons) < 0.04)
    occupation = 2 * schooling + rng.integers(1, 4, persons)

    status = np.select([employed, unemployed], ["employed", "unemployed"], "inactive")
    searched = rng.choice(["under 6 months", "6 to 11 months", "a year or more"], persons)
    return pd.DataFrame(
        {
            HOUSEHOLD: household + 1,
            "region": REGIONS[region],
            "tenure": np.where(rents, "rented", "owned"),
            "role": np.select([member == 0, member == 1], ["head", "partner"], "child"),
            "sex": np.where(female, "F", "M"),
            "age": age,
            "education": pd.Series(EDUCATION[schooling]).where(adult),
            "status": pd.Series(status).where(adult),
            "occupation": pd.Series(np.char.mod("%02d", occupation)).where(employed),
            "hours": pd.Series(hours, dtype="Int64").where(employed),
            "search_length": pd.Series(searched).where(unemployed),
            "earnings": np.where(refused, NO_ANSWER, earnings).astype(np.int64),
            "benefits": benefits.astype(np.int64),
            "income": np.where(refused, NO_ANSWER, earnings + benefits).astype(np.int64),
        }
    )


def draw_sample(population: pd.DataFrame, households: int = 3_000, seed: int = 0) -> pd.DataFrame:
    """About this many whole households, favouring small regions and tenants, with weights."""
    heads = population.drop_duplicates(HOUSEHOLD)
    favour = REGION_OVERSAMPLING[np.searchsorted(REGIONS, heads["region"].to_numpy(str))]
    favour = favour * np.where(heads["tenure"] == "rented", 2.0, 1.0)
    chance = np.minimum(1.0, favour * households / favour.sum())
    drawn = np.random.default_rng([seed, 1]).random(len(heads)) < chance
    weights = pd.DataFrame({HOUSEHOLD: heads[HOUSEHOLD], WEIGHT: np.round(1 / chance, 3)})
    return population.merge(weights[drawn], on=HOUSEHOLD)


def write_simulated(path: Path, overwrite: bool) -> dict[str, object]:
    """Write the sample as a CSV file, and return the `[data]` table of a job that reads it."""
    with staged(path, overwrite) as draft:
        draw_sample(simulate_population()).to_csv(draft, index=False)
    return {"path": path, "weight": WEIGHT, "household": HOUSEHOLD, "numeric": NUMERIC}


def _heaped_hours(part_time: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Most people report their hours to the nearest five."""
    exact = np.clip(rng.normal(np.where(part_time, 20, 40), 5), 3, 70)
    heaped = rng.random(len(exact)) < 0.7
    return np.where(heaped, 5 * np.round(exact / 5), np.round(exact)).astype(np.int64)
