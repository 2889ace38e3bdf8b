"""SSCIOT: the share of rows with a pair of answers that no respondent gave (Darsel's eq. 2)."""

from typing import Any, NamedTuple

import numba
import numpy as np
import pandas as pd

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.rows import CodedRows

NOBODY, SEVERAL = -1, -2  # in place of the one household that holds a cell
RARE, IMPOSSIBLE = 1, 2  # flags of a row with an unseen pair
EVIDENCE = 10  # an unseen pair is impossible if independent answers would give it this many rows
LISTED = 15  # pairs, in the report


class UnseenPairs(NamedTuple):
    synthetic: np.ndarray  # each row's flags, for pairs that no real row has
    real: np.ndarray  # each row's flags, for pairs that no other household has
    shares: np.ndarray  # for each pair of variables, the synthetic weight in impossible cells


def find_unseen(real: CodedRows, synthetic: CodedRows) -> UnseenPairs:
    sizes = np.maximum(real.level_counts(), synthetic.level_counts())
    counts = np.array([np.bincount(levels, minlength=sizes.max()) for levels in real.levels])
    files = (real.levels, real.households, synthetic.levels, synthetic.weights)
    return UnseenPairs(*_scan(files, sizes, counts))


def shares_flagged(flags: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    return {
        "ssciot": float(weights @ (flags > 0)),
        "impossible_share": float(weights @ (flags >= IMPOSSIBLE)),
    }


@numba.njit(cache=True, nogil=True)
def _scan(files: tuple[np.ndarray, ...], sizes: np.ndarray, counts: np.ndarray) -> tuple[Any, ...]:
    real, households, synthetic, weights = files
    unseen, alone = np.zeros(len(weights), np.uint8), np.zeros(len(households), np.uint8)
    shares, enough = np.zeros((len(sizes), len(sizes))), EVIDENCE * len(households)
    for second, width in enumerate(sizes):
        for first in range(second):
            holder = np.full(sizes[first] * width, NOBODY, np.int32)
            left, right, lone = real[first], real[second], 0
            for row in range(len(households)):
                cell = np.uint64(left[row] * width + right[row])
                if holder[cell] == NOBODY:
                    holder[cell], lone = households[row], lone + 1
                elif holder[cell] != SEVERAL and holder[cell] != households[row]:
                    holder[cell], lone = SEVERAL, lone - 1
            for row in range(len(households) if lone else 0):
                if holder[np.uint64(left[row] * width + right[row])] != SEVERAL:
                    evident = counts[first, left[row]] * counts[second, right[row]] >= enough
                    alone[row] |= IMPOSSIBLE if evident else RARE
            left, right = synthetic[first], synthetic[second]
            for row in range(len(weights)):
                if holder[np.uint64(left[row] * width + right[row])] == NOBODY:
                    evident = counts[first, left[row]] * counts[second, right[row]] >= enough
                    unseen[row] |= IMPOSSIBLE if evident else RARE
                    shares[first, second] += evident * weights[row]
    return unseen, alone, shares


def _commonest(
    real: CodedRows, train: CodedRows, synthetic: CodedRows, shares: np.ndarray
) -> list[Any]:
    """The heaviest impossible cell that may be shown, for each of the worst pairs."""
    found: list[dict[str, Any]] = []
    for position in np.argsort(-shares, axis=None, stable=True)[: 4 * LISTED]:
        pair = [int(variable) for variable in np.unravel_index(position, shares.shape)]
        if not shares.flat[position]:
            break
        listable = ~pd.Index(synthetic.records(pair, True)).isin(real.records(pair, True))
        expected = np.full(len(synthetic), float(len(real)))
        for variable in pair:
            size = max(real.levels[variable].max(), synthetic.levels[variable].max()) + 1
            counts = np.bincount(real.levels[variable], minlength=size)
            expected *= counts[synthetic.levels[variable]] / len(real)
            listable &= train.common(variable, size)[synthetic.levels[variable]]
        listable &= expected >= EVIDENCE
        listed = synthetic.levels[pair][:, listable]
        cells, index, rows = np.unique(listed, axis=1, return_inverse=True, return_counts=True)
        weights = np.bincount(index.ravel(), synthetic.weights[listable])
        weights *= train.scheme.policy.censored(rows) > 0
        if weights.any():
            codings = [train.scheme.codings[variable] for variable in pair]
            levels = zip(codings, cells[:, weights.argmax()], strict=True)
            answers = [coding.describe(level) for coding, level in levels]
            found.append({"answers": answers, "share": float(weights.max())})
    return sorted(found, key=lambda cell: -cell["share"])[:LISTED]


def _compute(case: Case) -> Result:
    if len(case.real.levels) < 2:
        raise NotApplicableError("needs two variables")
    real = case.real.joined(case.reference.holdout_rows)
    unseen = find_unseen(real, case.synthetic)
    return Result(
        shares_flagged(unseen.synthetic, case.synthetic.weights),
        {"commonest": _commonest(real, case.real, case.synthetic, unseen.shares)},
        shares_flagged(unseen.real, real.weights),
    )


METRIC = Metric(
    "Impossible pairs",
    "plausibility",
    "SSCIOT counts rows with a pair of answers that no training or holdout row has. Most such "
    "pairs of detailed codes are merely rare, so a pair is called impossible only if independent "
    f"answers would have put {EVIDENCE} real rows there. The yardstick is the share of real rows "
    "with a pair that no other household has.",
    _compute,
    {
        "impossible_share": Measure("Rows with an impossible pair", percent=True, counts_rows=True),
        "ssciot": Measure("Rows with an unseen pair (SSCIOT)", percent=True),
    },
    against="own",
)
