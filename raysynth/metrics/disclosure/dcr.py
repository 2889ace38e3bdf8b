"""Distance to closest record (DCR), and the Wasserstein-DCR of Darsel (2025)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.points import Points, distance_blocks
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.solvers.transport import wasserstein_2
from raysynth.survey.estimators import Distribution
from raysynth.survey.variance import Z

QUANTILES = {"dcr_5th": 0.05, "dcr_median": 0.5}


@dataclass(frozen=True)
class ClosestRecords:
    to_train: Distribution  # of synthetic rows' distances to equally many rows of each part
    to_holdout: Distribution
    shift: float  # the mean DCR to the holdout, less that to the training rows
    nearer: float  # the weight of the rows that are nearer to a training row
    memorised: float  # (share whose closest row is a training row - chance) / (1 - chance)
    error: float  # the standard error of `memorised` for a generator that remembers nothing

    @classmethod
    def of(
        cls, train: CodedRows, holdout: CodedRows, synthetic: CodedRows, rng: np.random.Generator
    ) -> Self:
        size = min(len(train), len(holdout))
        # Shuffled, so that the first rows of the larger part are a random thinning of it.
        train, holdout = (part.take(part.shuffled_order(rng)) for part in (train, holdout))
        real = train.joined(holdout)
        to_train, to_holdout = np.empty((2, len(synthetic)))
        credit = np.zeros(len(real))
        for rows, block in distance_blocks(Points.ranked(synthetic), Points.ranked(real)):
            to_train[rows] = block[:, :size].min(axis=1)
            to_holdout[rows] = block[:, len(train) : len(train) + size].min(axis=1)
            tied = np.flatnonzero(block == block.min(axis=1, keepdims=True))
            row, nearest = np.divmod(tied, len(real))
            share = 1 / len(synthetic) / np.bincount(row)  # a copy exposes, whatever its weight
            credit += np.bincount(nearest, share[row], len(real))

        # If nothing is memorised, a household's credit (the synthetic rows that it is closest to)
        # goes to the training part with the probability `chance`, independently of the others'.
        chance = len(train) / len(real)
        variance = chance * (1 - chance) * (np.bincount(real.households, credit) ** 2).sum()
        return cls(
            Distribution.of(np.sqrt(to_train), synthetic.weights),
            Distribution.of(np.sqrt(to_holdout), synthetic.weights),
            float(synthetic.weights @ (np.sqrt(to_holdout) - np.sqrt(to_train))),
            float(synthetic.weights @ (np.sign(to_holdout - to_train) + 1) / 2),
            float((credit[: len(train)].sum() - chance) / (1 - chance)),
            float(np.sqrt(variance) / (1 - chance)),
        )

    @property
    def memorised_interval(self) -> tuple[float, float]:
        return self.memorised - Z * self.error, min(1.0, self.memorised + Z * self.error)

    def scores(self) -> dict[str, float]:
        return {
            "wasserstein_dcr": wasserstein_2(self.to_train, self.to_holdout),
            "dcr_shift": self.shift,
            "nearer_share": self.nearer,
            "memorised_share": self.memorised,
            "memorised_share_low": max(0.0, self.memorised_interval[0]),
        }


def _quantiles(distances: Distribution) -> dict[str, float]:
    return {name: float(distances.quantile(share)) for name, share in QUANTILES.items()}


def _curves(sides: dict[str, Distribution], rows: CodedRows) -> dict[str, Any]:
    """Quantiles that stay clear of the extremes and of steps of a few rows."""
    steps = min(50, len(rows) // rows.scheme.policy.min_households)
    shares = np.arange(1, steps) / max(steps, 1)
    curves = {name: np.round(side.quantile(shares), 3).tolist() for name, side in sides.items()}
    return {"shares": shares.tolist(), **curves}


def _compute(case: Case) -> Result:
    closest = ClosestRecords.of(case.real, case.holdout, case.synthetic, case.rng)
    return Result(
        closest.scores() | _quantiles(closest.to_train),
        _curves({"train": closest.to_train, "holdout": closest.to_holdout}, case.synthetic),
        (_unseen_rows(case) if case.detailed else {}) | _quantiles(closest.to_holdout),
        {"memorised_share": closest.memorised_interval},
    )


def _unseen_rows(case: Case) -> dict[str, float]:
    """What rows score that belong to neither part: here, some training households set aside."""
    train = case.real
    order = train.shuffled_order(case.rng)
    count = min(len(train) // 3, len(case.synthetic), case.settings.subsample_rows // 2)
    aside = np.isin(train.households, train.households[order[:count]])
    if aside.all() or not aside.any():
        return {}
    unseen = train.take(np.flatnonzero(aside))
    rest = train.take(np.flatnonzero(~aside))
    return ClosestRecords.of(rest, case.holdout, unseen, case.rng).scores()


METRIC = Metric(
    "Closest records",
    "exposure",
    "Each synthetic row's distance to its closest record (DCR) among training rows, and among "
    "equally many holdout rows; a positive shift means nearer to training rows. The memorised "
    "share uses all real rows, and counts rows alike: it is the share of copies that would "
    "explain how often the closest record is a training row. "
    "The quantiles' yardstick is the distance to the holdout.",
    _compute,
    {
        "wasserstein_dcr": Measure("Wasserstein-DCR"),
        "dcr_shift": Measure("Mean DCR to holdout less mean DCR to training rows"),
        "nearer_share": Measure("Rows nearer to training than to holdout rows", 0.5, percent=True),
        "memorised_share": Measure("Memorised share", percent=True),
        "memorised_share_low": Measure("Memorised share, lower 95% limit", percent=True),
        "dcr_5th": Measure("DCR to training rows, 5th percentile", None, "higher"),
        "dcr_median": Measure("DCR to training rows, median", None, "higher"),
    },
    against="own",
    pairwise=True,
    counts_rows=True,
)
