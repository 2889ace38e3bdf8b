"""Structural zeros: pairs of answers that do not go together, where the data is evidence enough.

Cells are judged in regions, so that "no job under 15" also covers a rare job at a rare age. A
region that the disclosure policy calls rare counts as empty, so no one household lifts a rule.

The sampler avoids every structural zero while it can. A *firm* one is never crossed: it has several
times the evidence, and is no mere limit on how large an amount gets.
"""

from itertools import combinations, pairwise

import numpy as np
from scipy.special import gammainccinv

from raysynth.disclosure.policy import Policy, count_households
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import Table, offsets

WORD = 32
FIRM = 4  # times the evidence
MARGIN = 1  # bins


def pack(flags: np.ndarray) -> np.ndarray:
    """The last axis as bits of 32-bit words."""
    padded = np.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % WORD)])
    return np.packbits(np.ascontiguousarray(padded), axis=-1, bitorder="little").view("<u4")


def unpack(words: np.ndarray, size: int) -> np.ndarray:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=size, bitorder="little").view(bool)


def find_exclusions(
    table: Table, evidence: float, exempt: np.ndarray, banded: list[tuple[int, int]], policy: Policy
) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the states that it bars and those that it bars firmly, both packed.

    `exempt` variables bar nothing. In each `banded` pair, the second is a band of the first.
    """
    # Imported here, as drawing rows does without numba.
    from numba.typed import List

    from raysynth.constraints.empty_regions import Margin, grade_regions

    starts = offsets(table.encoders)
    owner = np.repeat(np.arange(len(table.encoders)), np.diff(starts))
    spans = [slice(*ends) for ends in pairwise(starts)]
    rows = np.argsort(table.households, kind="stable")
    households, margins = table.households[rows].astype(np.int32), []
    for variable in np.flatnonzero(~exempt):
        encoder, states = table.encoders[variable], table.states[variable, rows]
        counts, labels = np.bincount(states, minlength=encoder.size), len(encoder.labels)
        # Neighbours in this order are alike: labels by how common they are, and numbers by size.
        order = np.append(
            np.argsort(-counts[:labels], kind="stable"), np.arange(labels, encoder.size)
        )
        holders = count_households(states, households, encoder.size)[order]
        ordered, shares = np.argsort(order).astype(np.int32)[states], counts[order] / len(rows)
        margins.append(Axis(ordered, shares, holders, *_blocks(encoder), starts[variable] + order))
    # A cell that should hold E households is empty with the Poisson probability exp(-E). These
    # are the expected counts at which it is rare with the same probability: 16 for E = 8.
    needed = gammainccinv(
        policy.min_households, np.exp(-np.minimum([evidence, FIRM * evidence], 700))
    )
    needed = np.maximum(needed, [evidence, FIRM * evidence])
    grades = np.zeros((starts[-1], starts[-1]), dtype=np.uint8)
    no_cells, largest = np.empty((0, 0), np.int32), int(np.bincount(households).max())
    blank = TwoWayTable(
        no_cells, no_cells, households.copy(), households, policy.min_households, largest
    )
    for earlier, later in combinations(margins, 2):
        grade_regions(later, earlier, blank, needed, grades)
    barred, firm = grades > 0, grades > 1

    amounts = np.concatenate([_amounts(encoder) for encoder in table.encoders])
    for flags in (firm, firm.T):
        for variable in np.unique(owner[amounts]):
            own = amounts & (owner == variable)
            flags[own] = flags[own].all(axis=0)
    for first, second in (*banded, *(pair[::-1] for pair in banded)):
        firm[spans[first], spans[second]] = barred[spans[first], spans[second]]
    _loosen(barred, amounts, owner)
    return pack(barred | firm), pack(firm)


def _amounts(encoder: Encoder) -> np.ndarray:
    """Flags the bins of a finely measured number, zero apart."""
    low, high = encoder.ranges
    fine = len(low) and np.mean(low < high) > 1 / 3
    amounts = ((low < high) | (low > 0)) & bool(fine)
    return np.append(np.zeros(len(encoder.labels), dtype=bool), amounts)


def _loosen(barred: np.ndarray, amounts: np.ndarray, owner: np.ndarray) -> None:
    """Two correlated amounts thin out rather than stop, so leave a margin around what was seen."""
    states = np.flatnonzero(amounts)
    block, joined = barred[np.ix_(states, states)], np.diff(owner[states])[:, None] == 0
    for _ in range(2 * MARGIN):
        above, below = block[1:] | ~joined, block[:-1] | ~joined
        block[:-1] &= above
        block[1:] &= below
        block = block.T
    barred[np.ix_(states, states)] = block


def _blocks(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """A margin's `on_grid`, and the runs of its states that are judged together."""
    from raysynth.constraints.empty_regions import GRID, NONE

    size, first = encoder.size, len(encoder.labels)
    zero, positive = first + np.searchsorted(np.sign(encoder.ranges.sum(axis=0)), [0, 1])
    places = np.arange(size + 1)
    on_grid = (places > first) & ((places - positive) % GRID == 0)
    on_grid[[0, first, zero, positive, size]] = True
    blocks = {(start, size) for start in range(1, size if encoder.bins else min(size, 8))}
    if encoder.bins:
        blocks |= {(start, end) for start in (first, positive) for end in range(start + 1, size)}
        for width, step in ((GRID, GRID), (2 * GRID, GRID), (4 * GRID, 2 * GRID)):
            blocks |= {(start, min(start + width, size)) for start in range(positive, size, step)}

    def beside(start: int, end: int) -> int:
        if end == start + 1 or (on_grid[end] and (on_grid[start] or start < first)):
            return NONE
        return start - 1 if on_grid[end] else end

    blocks |= {(start, start + 1) for start in range(size)}
    return on_grid, np.array([(*block, beside(*block)) for block in sorted(blocks)])
