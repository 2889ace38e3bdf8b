"""Where a column's numbers are cut into groups: at round places, which point at nobody's value."""

import numpy as np

from raysynth.disclosure.rare_values import ValueCounts
from raysynth.encoding.rounding import cut_between

MAX_EXACT_VALUES = 128  # a column with this few values, such as age, gets a bin for each
SLACK = 4  # values on each side, among which a cut goes to the roundest place


def bin_cuts(
    distinct: ValueCounts,
    members: np.ndarray,
    breaks: np.ndarray,
    count: int,
    step: float,
) -> np.ndarray:
    """Where bins end, with about equal numbers of holders in each. A spike stands alone."""
    values, holders = distinct.values[members], distinct.holders[members]
    least, frequent = distinct.policy.min_households, distinct.frequent[members]
    size = max(holders.sum() / count, 4 * least)
    exact = frequent.sum() <= MAX_EXACT_VALUES and len(values) <= 2 * MAX_EXACT_VALUES
    spikes = values[frequent & (exact | (holders >= size / 2))]
    # The outermost bins are halved again and again, as tails are where values spread.
    tails = size / 2.0 ** np.arange(1, 12)
    tails = tails[tails >= 3 * least]
    marks = np.concatenate([tails, np.arange(size, holders.sum(), size), holders.sum() - tails])
    after = np.unique(np.searchsorted(values, breaks, "right"))
    after = after[(after > 0) & (after < len(values))]
    reach = max(step, abs(values[0]) * 1e-12, abs(values[-1]) * 1e-12)
    cuts = np.concatenate(
        [
            round_cuts(values, np.searchsorted(np.cumsum(holders), marks), step),
            [cut_between(values[place - 1], values[place], step) for place in after],
            spikes - reach / 2,
            spikes + reach / 2,
        ]
    )
    # Outwards the last value is a cap, or common. Towards zero it may be anyone's.
    low, high = values[0] - reach / 2, values[-1] + reach / 2
    if values[0] > 0 and (members[0] or low <= 0):
        low = min(step, values[0]) / 2
    if values[-1] < 0 and (members[-1] < len(distinct.values) - 1 or high >= 0):
        high = max(-step, values[-1]) / 2
    return np.unique([low, high, *cuts[(cuts > low) & (cuts < high)]])


def round_cuts(values: np.ndarray, places: np.ndarray, step: float) -> np.ndarray:
    """A cut near each place. One right beside a given value would give that value away."""
    lows, highs = (values.take(places + side, mode="clip") for side in (-SLACK, SLACK))
    return np.array([cut_between(a, b, step) for a, b in zip(lows, highs, strict=True) if a < b])


def split_at(
    distinct: ValueCounts, members: np.ndarray, cuts: np.ndarray, breaks: np.ndarray
) -> list[np.ndarray]:
    """Groups between the cuts. One of too few households joins its nearer neighbour."""
    starts = np.flatnonzero(np.diff(np.searchsorted(cuts, distinct.values[members]))) + 1
    groups, index = np.split(members, starts), 0

    def gap_after(group: int) -> tuple[float, float]:
        if not 0 <= group < len(groups) - 1:
            return np.inf, np.inf
        ends = distinct.values[[groups[group][-1], groups[group + 1][0]]]
        return float(np.ptp(np.searchsorted(breaks, ends))), float(np.ptp(ends))

    while index < len(groups) and len(groups) > 1:
        if distinct.frequent_together(groups[index]):
            index += 1
        else:
            index -= int(gap_after(index - 1) < gap_after(index))
            groups[index : index + 2] = [np.concatenate(groups[index : index + 2])]
    return groups


def enclose(values: np.ndarray, cuts: np.ndarray, step: float) -> tuple[float, float]:
    """The cuts around these values; or nearer round places, where a wide gap lies between."""
    reach = SLACK * max(step, (values[-1] - values[0]) / len(values))
    first, last = np.searchsorted(cuts, values[[0, -1]])
    low, high = (
        cut_between(values[0] - reach, values[0], step),
        cut_between(values[-1], values[-1] + reach, step),
    )
    return max(cuts[first - 1], low), min(cuts[last], high)
