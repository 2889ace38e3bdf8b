"""Synthetic households that repeat a real one, or lie nearer to seen than to unseen ones."""

import numpy as np

from raysynth.disclosure.copy_filter import SIZE_CLASSES, household_hashes
from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.household_view import HouseholdView
from raysynth.metrics.core.points import Points, distance_blocks
from raysynth.metrics.disclosure.copies import matches
from raysynth.survey.members import owners

MOST_SYNTHETIC, MOST_REAL = 700, 2_500  # households of each size; more take longer


def _records(view: HouseholdView) -> np.ndarray:
    """A hash of each household of two or more, whatever the order of their members."""
    return household_hashes(view.rows.records(), owners(view.sizes))[view.sizes > 1]


def _of_size(view: HouseholdView, size: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(np.minimum(view.sizes, SIZE_CLASSES[-1]) == size))


def _nearer(
    train: HouseholdView, holdout: HouseholdView, other: HouseholdView, rng: np.random.Generator
) -> float | None:
    """The share of `other` that is nearer to a training than to a holdout household of its size."""
    nearer = weight = 0.0
    for size in SIZE_CLASSES:
        seen, unseen, every = (_of_size(one, size, rng) for one in (train, holdout, other))
        count, own = min(len(seen), len(unseen), MOST_REAL), every[:MOST_SYNTHETIC]
        if not (count and len(own)):
            continue
        distances = np.zeros((len(own), 2 * count))
        for member in range(size):
            real = train.rows.take(train.heads[seen[:count]] + member)
            real = real.joined(holdout.rows.take(holdout.heads[unseen[:count]] + member))
            ours = other.rows.take(other.heads[own] + member)
            for rows, block in distance_blocks(Points.ranked(ours), Points.ranked(real)):
                distances[rows] += block
        to_seen, to_unseen = distances.reshape(len(own), 2, count).min(axis=2).T
        share, weights = other.weights[every].sum(), other.weights[own]
        nearer += share * np.average((np.sign(to_unseen - to_seen) + 1) / 2, weights=weights)
        weight += share
    return nearer / weight if weight else None


def _compute(case: Case) -> Result:
    real, synthetic = (HouseholdView.of(one, case.reference) for one in (case.real, case.synthetic))
    records = _records(real)
    found = matches(records, np.arange(len(records)), _records(synthetic))
    controls, hits = np.split(found, [len(records)])
    result = Result(
        {"household_copy_share": hits.mean()},
        yardsticks={"household_copy_share": controls.mean()},
        reason="needs a holdout of real households that the generator never saw",
    )
    if (unseen := case.reference.holdout_rows) is not None:
        holdout = HouseholdView.of(unseen, case.reference)
        if (nearer := _nearer(real, holdout, synthetic, case.rng)) is not None:
            result.values["household_nearer_share"] = nearer
            halves = [HouseholdView.of(half, case.reference) for half in case.real.halves(case.rng)]
            strangers = _nearer(halves[0], holdout, halves[1], case.rng)
            result.yardsticks["household_nearer_share"] = np.nan if strangers is None else strangers
    return result


METRIC = Metric(
    "Closest households",
    "households",
    "Of households of two or more. A copy has a training household's members, in any order; its "
    "yardstick is how often a real household has a twin. The distance between two households of "
    f"a size adds up those between their first {SIZE_CLASSES[-1]} members. Each synthetic one "
    "is set against equally many training and holdout households; the yardstick does the same "
    "with training households that are set aside.",
    _compute,
    {
        "household_copy_share": Measure("Households equal to a real one", None, percent=True),
        "household_nearer_share": Measure(
            "Households nearer to training than to holdout ones", 0.5, percent=True
        ),
    },
    against="own",
    counts_rows=True,
)
