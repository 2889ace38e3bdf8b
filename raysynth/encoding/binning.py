"""Binning: a number is drawn in two steps, first its bin and then a value within the bin.

Bins hold about equally many households, and a frequent value such as 0 or 40 has one of its own.
Within a bin, a value is a frequent one, or comes from a range and is rounded as respondents round
(heaping). Cuts lie at round places, so that they point at nobody's value.
"""

from typing import NamedTuple

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.disclosure.top_coding import top_and_bottom_code
from raysynth.encoding.rounding import GRAINS, count_decimals, cut_between, heaping
from raysynth.survey.members import first_rows

MAX_EXACT_VALUES = 128  # a column with this few values, such as age, gets a bin for each
SLACK = 4  # values on each side, among which a cut goes to the roundest place
PIECES_PER_BIN = 6
PIECE_HOUSEHOLDS = 60  # finer ranges would copy the sample's chance lumps


class Piece(NamedTuple):
    """One common value (low == high), or a range between two cuts."""

    low: float
    high: float
    share: float  # of its bin
    mean: float  # from 0 at the low end to 1 at the high one


class Bin(NamedTuple):
    pieces: list[Piece]
    heaping: list[float]  # the share that is rounded to each of GRAINS[1:], or coarser

    @property
    def low(self) -> float:
        return min(piece.low for piece in self.pieces)

    @property
    def high(self) -> float:
        return max(piece.high for piece in self.pieces)

    @property
    def mean(self) -> float:
        return sum(p.share * (p.low + p.mean * (p.high - p.low)) for p in self.pieces)


def fit_bins(
    values: np.ndarray,
    weights: np.ndarray,
    households: np.ndarray,
    breaks: np.ndarray,
    count: int,
    policy: Policy,
) -> tuple[list[Bin], int, np.ndarray, np.ndarray]:
    """About `count` bins that straddle none of the `breaks`.

    Returns them, the column's decimals, the capped values and each row's bin. A row's bin is -1
    where too few households have a number of its sign.
    """
    raw = ValueCounts.of(values, weights, households, policy)
    decimals = count_decimals(raw.values, raw.holders, policy)
    frequent = raw.values[raw.frequent]
    values = top_and_bottom_code(values, weights, households, frequent, decimals, policy)
    distinct = ValueCounts.of(values, weights, households, policy)
    storable = distinct.frequent & ~np.isin(distinct.values, raw.values[~raw.frequent])
    step = 10.0**-decimals
    bin_of = np.full(len(distinct.values), -1)
    bins: list[Bin] = []
    for sign in (-1, 0, 1):
        members = np.flatnonzero(np.sign(distinct.values) == sign)
        if distinct.frequent_together(members):
            cuts = _bin_cuts(distinct, members, breaks, count, step)
            for group in _split_at(distinct, members, cuts, breaks):
                bin_of[group] = len(bins)
                bins.append(_describe(distinct, group, storable[group], cuts, step))
    return bins, decimals, values, bin_of[np.searchsorted(distinct.values, values)]


def draw_numbers(
    bins: list[Bin], decimals: int, chosen: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A number from each chosen bin."""
    low, high, share, mean = np.array([piece for one in bins for piece in one.pieces]).T
    if len(low) == len(bins):
        piece = chosen
    else:
        sizes = np.array([len(one.pieces) for one in bins])
        piece = np.searchsorted(np.cumsum(share), chosen + rng.random(len(chosen)))
        piece = np.clip(piece, first_rows(sizes)[chosen], np.cumsum(sizes)[chosen] - 1)
    numbers = low[piece]
    ranged = np.flatnonzero((low < high)[piece])
    piece, scale = piece[ranged], 10.0**decimals

    # u^(1/m - 1) has the mean m, if u is uniform.
    position = rng.random(len(piece)) ** (1 / mean[piece] - 1)
    units = (low[piece] + position * (high - low)[piece]) * scale
    first, last = np.floor(low * scale + 1e-6) + 1, np.ceil(high * scale - 1e-6) - 1
    first, last = first[piece], np.maximum(first, last)[piece]
    heaps = np.array([one.heaping + [0.0] * (len(GRAINS) - len(one.heaping)) for one in bins])
    grain = GRAINS[(rng.random(len(piece))[:, None] < heaps[chosen[ranged]]).sum(axis=1)]
    heaped = np.clip(np.rint(units / grain), np.ceil(first / grain), np.floor(last / grain)) * grain
    units = np.where(heaped >= first, heaped, np.clip(np.rint(units), first, last))
    numbers[ranged] = units / scale
    return numbers


def _describe(
    distinct: ValueCounts,
    group: np.ndarray,
    storable: np.ndarray,
    cuts: np.ndarray,
    step: float,
) -> Bin:
    spikes, rest = group[storable], group[~storable]
    found = [
        (distinct.values[one], distinct.values[one], distinct.weights[one], 0.5) for one in spikes
    ]
    heaps: list[float] = []
    if distinct.frequent_together(rest):
        parts = min(PIECES_PER_BIN, distinct.holders[rest].sum() // PIECE_HOUSEHOLDS)
        places = len(rest) * np.arange(1, parts) // max(parts, 1)
        cuts = np.union1d(cuts, _round_cuts(distinct.values[rest], places, step))
        for part in _split_at(distinct, rest, cuts, np.empty(0)):
            values, weights = distinct.values[part], distinct.weights[part]
            # A household alone in a gap between the others must not stretch the range to itself.
            values = np.clip(values, *distinct.outlier_limits(part))
            low, high = _enclose(values, cuts, step)
            mean = (np.average(values, weights=weights) - low) / (high - low)
            found.append((low, high, weights.sum(), round(min(max(mean, 0.1), 0.9), 2)))
        heaps = heaping(np.repeat(np.rint(distinct.values[rest] / step), distinct.holders[rest]))
    total = sum(weight for _, _, weight, _ in found)
    return Bin([Piece(*map(float, (a, b, weight / total, m))) for a, b, weight, m in found], heaps)


def _bin_cuts(
    distinct: ValueCounts,
    members: np.ndarray,
    breaks: np.ndarray,
    count: int,
    step: float,
) -> np.ndarray:
    """Where bins end, with about equal numbers of holders in each. A frequent value has its own."""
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
            _round_cuts(values, np.searchsorted(np.cumsum(holders), marks), step),
            [cut_between(values[place - 1], values[place], step) for place in after],
            spikes - reach / 2,
            spikes + reach / 2,
        ]
    )
    # The value furthest from zero is a top code or frequent, so a cut may lie beside it. The one
    # nearest to zero may be a single household's, so that bin reaches down to zero.
    low, high = values[0] - reach / 2, values[-1] + reach / 2
    if values[0] > 0 and (members[0] or low <= 0):
        low = min(step, values[0]) / 2
    if values[-1] < 0 and (members[-1] < len(distinct.values) - 1 or high >= 0):
        high = max(-step, values[-1]) / 2
    return np.unique([low, high, *cuts[(cuts > low) & (cuts < high)]])


def _round_cuts(values: np.ndarray, places: np.ndarray, step: float) -> np.ndarray:
    """A cut near each place. One right beside a given value would give that value away."""
    lows, highs = (values.take(places + side, mode="clip") for side in (-SLACK, SLACK))
    return np.array([cut_between(a, b, step) for a, b in zip(lows, highs, strict=True) if a < b])


def _split_at(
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


def _enclose(values: np.ndarray, cuts: np.ndarray, step: float) -> tuple[float, float]:
    """The cuts around these values; or nearer round places, where a wide gap lies between."""
    reach = SLACK * max(step, (values[-1] - values[0]) / len(values))
    first, last = np.searchsorted(cuts, values[[0, -1]])
    low, high = (
        cut_between(values[0] - reach, values[0], step),
        cut_between(values[-1], values[-1] + reach, step),
    )
    return max(cuts[first - 1], low), min(cuts[last], high)
