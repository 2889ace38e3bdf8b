"""Numbers in ordered bins, each with the spikes, ranges and rounding needed to draw from it."""

from typing import NamedTuple

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.disclosure.rare_values import ValueCounts
from raysynth.disclosure.top_coding import top_and_bottom_code
from raysynth.encoding.cuts import bin_cuts, enclose, round_cuts, split_at
from raysynth.encoding.rounding import GRAINS, count_decimals, heaping
from raysynth.survey.members import first_rows

PIECES_PER_BIN = 6
PIECE_HOUSEHOLDS = 60  # finer ranges would copy the sample's chance lumps


class Piece(NamedTuple):
    """One common value (low == high), or a range between two cuts."""

    low: float
    high: float
    share: float  # of its bin
    mean: float  # as a position between the ends


class Bin(NamedTuple):
    pieces: list[Piece]
    heaping: list[float]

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
            cuts = bin_cuts(distinct, members, breaks, count, step)
            for group in split_at(distinct, members, cuts, breaks):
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
        cuts = np.union1d(cuts, round_cuts(distinct.values[rest], places, step))
        for part in split_at(distinct, rest, cuts, np.empty(0)):
            values, weights = distinct.values[part], distinct.weights[part]
            # A household alone in a gap between the others must not stretch the range to itself.
            values = np.clip(values, *distinct.outlier_limits(part))
            low, high = enclose(values, cuts, step)
            mean = (np.average(values, weights=weights) - low) / (high - low)
            found.append((low, high, weights.sum(), round(min(max(mean, 0.1), 0.9), 2)))
        heaps = heaping(np.repeat(np.rint(distinct.values[rest] / step), distinct.holders[rest]))
    total = sum(weight for _, _, weight, _ in found)
    return Bin([Piece(*map(float, (a, b, weight / total, m))) for a, b, weight, m in found], heaps)
