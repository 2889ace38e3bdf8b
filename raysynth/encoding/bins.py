"""Numbers in ordered bins, each with the spikes, ranges and rounding needed to draw from it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raysynth.encoding.extremes import cap_top
from raysynth.encoding.rounding import GRAINS, count_decimals, heaping, roundest_between
from raysynth.survey.variable import count_households

MAX_EXACT_VALUES = 128  # a column with this few values, such as age, gets a bin for each
PIECES_PER_BIN = 6
PIECE_HOUSEHOLDS = 60  # finer ranges would copy the sample's chance lumps


class Piece(NamedTuple):
    """One common value (low == high), or a range whose ends are nobody's value."""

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


@dataclass
class _Distinct:
    """A column's distinct values in order, with who holds them."""

    values: np.ndarray
    weights: np.ndarray
    holders: np.ndarray
    row_households: np.ndarray  # of all rows, ordered by value
    starts: np.ndarray  # where each value's rows begin among them

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, households: np.ndarray) -> "_Distinct":
        distinct, index, rows = np.unique(values, return_inverse=True, return_counts=True)
        return cls(
            distinct,
            np.bincount(index, weights),
            count_households(index, households, len(distinct)),
            households[np.argsort(index, kind="stable")],
            np.append(0, np.cumsum(rows)),
        )

    def enough(self, members: np.ndarray, threshold: int) -> bool:
        """Whether this many distinct households hold one of these values."""
        seen: set[int] = set()
        for member in members:
            if self.holders[member] >= threshold:
                return True
            seen.update(self.row_households[self.starts[member] : self.starts[member + 1]])
            if len(seen) >= threshold:
                return True
        return False


def fit_bins(
    values: np.ndarray,
    weights: np.ndarray,
    households: np.ndarray,
    breaks: np.ndarray,
    count: int,
    threshold: int,
) -> tuple[list[Bin], int, np.ndarray, np.ndarray]:
    """About `count` bins that straddle none of the `breaks`.

    Returns them, the column's decimals, the capped values and each row's bin. A row's bin is -1
    where too few households have a number of its sign.
    """
    raw = _Distinct.of(values, weights, households)
    common = raw.values[raw.holders >= threshold]
    rare = raw.values[raw.holders < threshold]
    decimals = count_decimals(raw.values, raw.holders, threshold)
    values = cap_top(values, weights, households, common, decimals, threshold)
    values = 0.0 - cap_top(-values, weights, households, -common, decimals, threshold)

    distinct = _Distinct.of(values, weights, households)
    storable = (distinct.holders >= threshold) & ~np.isin(distinct.values, rare)
    taken = np.union1d(raw.values, distinct.values)
    bin_of = np.full(len(distinct.values), -1)
    bins: list[Bin] = []
    for sign in (-1, 0, 1):
        members = np.flatnonzero(np.sign(distinct.values) == sign)
        if distinct.enough(members, threshold):
            for group in _group(distinct, members, breaks, count, threshold):
                bin_of[group] = len(bins)
                bins.append(_describe(distinct, group, storable, taken, decimals, threshold))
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
        piece = np.clip(piece, (np.cumsum(sizes) - sizes)[chosen], np.cumsum(sizes)[chosen] - 1)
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


def _group(
    distinct: _Distinct, members: np.ndarray, breaks: np.ndarray, count: int, threshold: int
) -> list[np.ndarray]:
    """Runs of neighbouring values with about equal numbers of holders. A spike stands alone."""
    values, holders = distinct.values[members], distinct.holders[members]
    if (holders >= threshold).sum() <= MAX_EXACT_VALUES and len(values) <= 2 * MAX_EXACT_VALUES:
        starts = np.ones(len(values), dtype=bool)
    else:
        size = max(holders.sum() / count, 4 * threshold)
        spike = holders >= size / 2
        # The outermost bins are halved again and again, as tails are where values spread.
        tails = size / 2.0 ** np.arange(1, 12)
        tails = tails[tails >= 3 * threshold]
        marks = np.concatenate([tails, np.arange(size, holders.sum(), size), holders.sum() - tails])
        run = np.searchsorted(np.sort(marks), np.cumsum(holders) - holders / 2)
        run += np.searchsorted(breaks, values)
        starts = (np.diff(run, prepend=-1) > 0) | spike | np.roll(spike, 1)
    return _merge_small(distinct, np.split(members, np.flatnonzero(starts)[1:]), threshold)


def _merge_small(distinct: _Distinct, groups: list[np.ndarray], threshold: int) -> list[np.ndarray]:
    """Join each group of too few households to its nearer neighbour."""
    index = 0
    while index < len(groups) and len(groups) > 1:
        if distinct.enough(groups[index], threshold):
            index += 1
            continue
        ends = distinct.values[groups[index][[0, -1]]]
        before = ends[0] - distinct.values[groups[index - 1][-1]] if index else np.inf
        last = index == len(groups) - 1
        after = np.inf if last else distinct.values[groups[index + 1][0]] - ends[1]
        index -= int(before < after)
        groups[index : index + 2] = [np.concatenate(groups[index : index + 2])]
    return groups


def _describe(
    distinct: _Distinct,
    group: np.ndarray,
    storable: np.ndarray,
    taken: np.ndarray,
    decimals: int,
    threshold: int,
) -> Bin:
    spikes, rest = group[storable[group]], group[~storable[group]]
    found = [(value, value, weight, 0.5) for value, weight in _pairs(distinct, spikes)]
    heaps: list[float] = []
    if distinct.enough(rest, threshold):
        parts = min(
            PIECES_PER_BIN, len(rest), max(1, distinct.holders[rest].sum() // PIECE_HOUSEHOLDS)
        )
        cuts = np.linspace(0, len(rest), parts + 1).astype(int)
        for part in _merge_small(distinct, [rest[a:b] for a, b in pairwise(cuts)], threshold):
            values, weights = distinct.values[part], distinct.weights[part]
            low, high = _enclose(values, taken, 10.0**-decimals)
            mean = (np.average(values, weights=weights) - low) / (high - low)
            found.append((low, high, weights.sum(), round(min(max(mean, 0.1), 0.9), 2)))
        units = np.rint(distinct.values[rest] * 10.0**decimals)
        heaps = heaping(np.repeat(units, distinct.holders[rest]))
    total = sum(weight for _, _, weight, _ in found)
    return Bin([Piece(*map(float, (a, b, weight / total, m))) for a, b, weight, m in found], heaps)


def _pairs(distinct: _Distinct, members: np.ndarray) -> np.ndarray:
    return np.column_stack([distinct.values[members], distinct.weights[members]])


def _enclose(values: np.ndarray, taken: np.ndarray, step: float) -> tuple[float, float]:
    """Round ends just outside these values, short of zero and of every other value in `taken`."""
    reach = max(step, 4 * (values[-1] - values[0]) / len(values))
    first, last = np.searchsorted(taken, values[[0, -1]])
    floor = max(values[0] - reach, taken[first - 1]) if first else values[0] - reach
    ceiling = values[-1] + reach
    ceiling = min(ceiling, taken[last + 1]) if last + 1 < len(taken) else ceiling
    floor, ceiling = (max(floor, 0), ceiling) if values[0] > 0 else (floor, min(ceiling, 0))
    return roundest_between(floor, values[0]), roundest_between(values[-1], ceiling)
