"""Balanced sampling: more households are drawn than wanted, and those are kept that meet targets.

This mends what tilting and raking cannot reach: computed variables, rows lost to the constraints,
and the noise of drawing. No row is repeated or reweighted. A *cell* is a state, a cell of a two-way
table, or a domain of an amount. Its gap is the kept rows' sum less its target. From a random
choice, each household in turn is taken in or left out, whichever lowers

    sum over cells of gap^2 / variance

This is herding (Welling, 2009), by coordinate descent. A cell's variance is the survey's, plus a
part of the sample's own, so that cells with few synthetic rows do not decide the choice.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numba
import numpy as np

from raysynth.calibration.tables import Tables
from raysynth.encoding.graph import Node

# These were tuned on acs, eph and recs.
SWEEPS = 2
OWN_VARIANCE = 0.5
FEW_ROWS = 100  # a cell with so many synthetic rows counts half
MARGIN_FACTOR = 3  # on the precision of the shares of single states
MEAN_FACTOR = 30  # on that of an amount's overall mean
# The part of its own square that a household is charged. The exact 0.5 leans against unusual ones,
# which lowered mean wealth in scf by 5%.
OWN_SQUARE = 0.15
NO_AMOUNT = np.float32(3e38)  # stands for NaN, which fast arithmetic cannot test for


class Candidates(NamedTuple):
    """Rows, household by household."""

    states: Mapping[Node, np.ndarray]
    numbers: Mapping[str, np.ndarray]
    weights: np.ndarray
    sizes: np.ndarray


class Cells(NamedTuple):
    """Where each row lies, and what it adds there: its weight, or weight x (amount - mean)."""

    codes: np.ndarray  # rows by columns
    amounts: np.ndarray  # rows by columns
    weights: np.ndarray
    bounds: np.ndarray  # of the households' rows
    pairs: np.ndarray  # rows of: the first cell, a column of codes, its stride, another column
    domains: np.ndarray  # rows of: the first cell, a column of codes, a column of amounts
    means: np.ndarray  # by cell


def select(
    rows: Candidates,
    tables: Tables,
    margins: np.ndarray,
    real_rows: int,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The households to keep, which hold `count` rows or as nearly as they can.

    `margins` has the share of each state, as a survey of `real_rows` found it.
    """
    cells, counted, spreads = _cells(rows, tables, margins)
    overall = slice(len(counted) + len(margins), None)  # the cells of the amounts' own means
    shares, variances = np.zeros((2, len(cells.means)))
    shares[: overall.start] = np.append(tables.targets * counted, np.nan_to_num(margins))
    of_states = np.nan_to_num(margins, nan=np.inf) / (MARGIN_FACTOR * real_rows)
    variances[: overall.start] = np.append(tables.variances, of_states)
    kept = rng.random(len(rows.sizes)) < count / len(rows.weights)
    gaps, squares, filled = _sums(cells, kept)
    gaps -= count * shares
    # A sample may lack an amount's rare large values. Its own squares would then be tiny, and the
    # mean would be met by leaving out everyone who was asked.
    squares[overall] = np.maximum(squares[overall], count * spreads)
    variances = (count**2 * variances + OWN_VARIANCE * squares) * (1 + FEW_ROWS / (filled + 1))
    variances[overall] /= MEAN_FACTOR
    precisions = 1 / np.maximum(variances, 1e-9)
    pulls, precisions = (gaps * precisions).astype(np.float32), precisions.astype(np.float32)
    costs = _descend(cells, kept, pulls, precisions)
    return fill(np.lexsort([costs, ~kept]), rows.sizes, count)


def fill(order: np.ndarray, sizes: np.ndarray, rows: int) -> np.ndarray:
    """The first households in this order that hold this many rows, or as nearly as they can."""
    count = int(np.searchsorted(np.cumsum(sizes[order]), rows, "right"))
    chosen, rest = order[:count], order[count:]
    while len(rest := rest[sizes[rest] <= rows - sizes[chosen].sum()]):
        chosen, rest = np.append(chosen, rest[0]), rest[1:]
    return np.sort(chosen)


def _cells(
    rows: Candidates, tables: Tables, margins: np.ndarray
) -> tuple[Cells, np.ndarray, np.ndarray]:
    """The cells of the tables, of all states, and of each amount's mean; flags of the tables'
    cells that count rows; and each amount's squared deviations per person of the population."""
    nodes = {node.place: node for node in rows.states}
    width, count = max(nodes) + 1, len(rows.weights)
    codes = np.zeros((2 * width + 1, count), np.uint16)  # classes, then states, then zeros
    sizes = np.zeros(width, int)
    for node, column in rows.states.items():
        codes[[node.place, width + node.place]] = tables.classes[node.span][column], column
        sizes[node.place] = tables.classes[node.span].max() + 1
    places, columns = np.unique(tables.domains[:, 0], return_inverse=True)
    amounts = np.empty((count, len(places)), np.float32)
    overall, spreads = np.empty(len(places), np.float32), np.empty(len(places))
    for index, node in enumerate(map(nodes.__getitem__, places)):
        means, shares = node.encoder.means, np.nan_to_num(margins[node.span])
        amounts[:, index] = np.nan_to_num(rows.numbers[node.name], nan=float(NO_AMOUNT))
        overall[index] = shares @ np.nan_to_num(means) / (shares @ ~np.isnan(means))
        spreads[index] = shares @ np.nan_to_num(means - overall[index]) ** 2

    (first, second), by = tables.pairs.T, tables.domains[:, 1]
    starts = np.cumsum([0, *(sizes[first] * sizes[second]), *sizes[by]])
    pairs = [*zip(starts, first, sizes[second], second, strict=False)]
    pairs += [(starts[-1] + node.span.start, 0, 0, width + node.place) for node in rows.states]
    domains = [*zip(starts[len(first) :], by, columns, strict=False)]
    domains += [(starts[-1] + len(margins) + one, 2 * width, one) for one in range(len(places))]
    cells = Cells(
        np.ascontiguousarray(codes.T),
        amounts,
        (rows.weights / rows.weights.mean()).astype(np.float32),
        np.append(0, np.cumsum(rows.sizes)),
        np.array(pairs, np.uint32),
        np.array(domains, np.uint32).reshape(-1, 3),
        np.append(np.pad(tables.targets, (0, len(margins))), overall),
    )
    return cells, np.arange(starts[-1]) < starts[len(first)], spreads


@numba.njit(cache=True, nogil=True, fastmath=True)
def _list(cells: Cells, household: int, places: np.ndarray, added: np.ndarray) -> int:
    """Write the household's cells to `places`, and what it adds to each. Returns their number."""
    pairs, domains, count = cells.pairs, cells.domains, 0
    for row in range(cells.bounds[household], cells.bounds[household + 1]):
        codes, amounts, weight = cells.codes[row], cells.amounts[row], cells.weights[row]
        own_places, own_added = places[count:], added[count:]
        for one in range(len(pairs)):
            own_places[one] = (
                pairs[one, 0] + codes[pairs[one, 1]] * pairs[one, 2] + codes[pairs[one, 3]]
            )
            own_added[one] = weight
        count += len(pairs)
        for one in range(len(domains)):
            amount = amounts[domains[one, 2]]
            if amount < NO_AMOUNT:
                place = domains[one, 0] + codes[domains[one, 1]]
                places[count], added[count] = place, weight * (amount - cells.means[place])
                count += 1
    return count


@numba.njit(cache=True, nogil=True)
def _room(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Arrays that `_list` can fill for the largest household."""
    largest = 0
    for one in range(len(cells.bounds) - 1):
        largest = max(largest, cells.bounds[one + 1] - cells.bounds[one])
    size = largest * (len(cells.pairs) + len(cells.domains))
    return np.empty(size, np.uint32), np.empty(size, np.float32)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sums(cells: Cells, kept: np.ndarray) -> np.ndarray:
    """By cell, over the kept rows: the sum of what they add, of its squares, and their number."""
    (places, added), sums = _room(cells), np.zeros((len(cells.means), 3))
    for household in range(len(kept)):
        for one in range(_list(cells, household, places, added) if kept[household] else 0):
            sums[places[one], 0] += added[one]
            sums[places[one], 1] += added[one] * added[one]
            sums[places[one], 2] += 1
    return sums.T


@numba.njit(cache=True, nogil=True, fastmath=True)
def _descend(
    cells: Cells, kept: np.ndarray, pulls: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Change `kept`, and return what keeping each household costs. A pull is gap x precision."""
    (places, added), own = _room(cells), np.zeros(len(pulls), np.float32)
    costs, norms = np.zeros(len(kept)), np.zeros(len(kept))
    for sweep in range(SWEEPS):
        for household in range(len(kept)):
            count, product = _list(cells, household, places, added), np.float32(0)
            if sweep == 0:  # the sum of precision x (what the household adds)^2
                for one in range(count):
                    place, amount = places[one], added[one]
                    product += precisions[place] * amount * (amount + 2 * own[place])
                    own[place] += amount
                for one in range(count):
                    own[places[one]] = 0
                norms[household], product = product, np.float32(0)
            for one in range(count):
                product += pulls[places[one]] * added[one]
            costs[household] = product + norms[household] * (OWN_SQUARE - kept[household])
            if kept[household] != (costs[household] < 0):
                kept[household] = costs[household] < 0
                sign = np.float32(1 if kept[household] else -1)
                for one in range(count):
                    pulls[places[one]] += sign * added[one] * precisions[places[one]]
    return costs
