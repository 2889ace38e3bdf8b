"""Pairs of answers that never go together, where the data is evidence enough.

The evidence for an empty cell is the number of households that independence would put there.
Cells are judged in blocks, so that "no job under 15" also covers a rare job at a rare age.

Drawing avoids every barred pair while it can. A *firm* bar is never crossed: it has several times
the evidence, and is no mere limit on how large an amount gets.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import Table, offsets
from raysynth.survey.variable import count_households

WORD = 32
FIRM = 4  # times the evidence
MARGIN = 1  # bins
CELLS_AT_ONCE = 2_000_000
FIXING_SHARE = 0.9  # of a variable's states must have one partner each, for it to fix another


def pack(flags: np.ndarray) -> np.ndarray:
    """The last axis as bits of 32-bit words."""
    padded = np.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % WORD)])
    return np.packbits(np.ascontiguousarray(padded), axis=-1, bitorder="little").view("<u4")


def unpack(words: np.ndarray, size: int) -> np.ndarray:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=size, bitorder="little").view(bool)


def find_exclusions(
    table: Table, evidence: float, exempt: np.ndarray, banded: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """For each state, the states that it bars and those that it bars firmly, both packed.

    `exempt` variables bar nothing. In each `banded` pair, the second is a band of the first.
    """
    starts = offsets(table.encoders)
    owner = np.repeat(np.arange(len(table.encoders)), np.diff(starts))
    rows = np.concatenate(
        [
            np.bincount(s, minlength=e.size)
            for s, e in zip(table.states, table.encoders, strict=True)
        ]
    )
    # Neighbours in this order are alike: numbers by size, and labels by how common they are.
    is_bin = np.concatenate([np.arange(e.size) >= len(e.labels) for e in table.encoders])
    order = np.lexsort([np.where(is_bin, np.arange(len(rows)), -rows), owner])
    place = np.argsort(order)
    judge = _Judge(rows[order] / table.states.shape[1], starts, owner, evidence)

    both = np.zeros((2, starts[-1], starts[-1]), dtype=bool)
    spans = [slice(*ends) for ends in pairwise(starts)]
    for variable, counts in enumerate(
        _pair_counts(place[table.states + starts[:-1, None]], starts)
    ):
        encoder, span = table.encoders[variable], spans[variable]
        holders = count_households(table.states[variable], table.households, encoder.size)
        found = judge.bars(counts, holders[order[span] - span.start], _blocks(encoder))
        both[:, span] = found.take(place[span] - span.start, axis=1).take(place, axis=2)
        both[:, span, span] = False
    both |= both.transpose(0, 2, 1)
    both[:, exempt[owner]] = both[:, :, exempt[owner]] = False
    barred, firm = both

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


def _pair_counts(states: np.ndarray, starts: np.ndarray) -> Iterator[np.ndarray]:
    """Each variable's states by all states. The commonest ones are counted by subtraction."""
    totals = np.bincount(states.ravel(), minlength=starts[-1])
    modes = np.array([a + totals[a:b].argmax() for a, b in pairwise(starts)])
    rows, variables = np.nonzero(modes != states.T)
    shape = states.shape[1], starts[-1]
    by_row = csr_array((np.ones(len(rows), np.int32), (rows, states[variables, rows])), shape)
    by_state = by_row.T.tocsr()
    for variable, mode in enumerate(modes):
        start, end = starts[variable : variable + 2]
        counts = (by_state[start:end] @ by_row).toarray()
        counts[:, modes] = totals[start:end, None] - np.add.reduceat(counts, starts[:-1], axis=1)
        counts[mode - start] = 0
        counts[mode - start] = totals - counts.sum(axis=0)
        yield counts


def _blocks(encoder: Encoder) -> np.ndarray:
    """Runs of states to judge together, as pairs of start and end."""
    size, first = encoder.size, len(encoder.labels)
    blocks = {(start, start + 1) for start in range(size)}
    blocks |= {(start, size) for start in range(1, size if encoder.bins else min(size, 8))}
    if encoder.bins:
        positive = first + int((encoder.ranges.sum(axis=0) <= 0).sum())
        blocks |= {(a, end) for a in (first, positive) for end in range(a + 1, size)}
        for width in (2, 4, 8, 16):
            blocks |= {(a, min(a + width, size)) for a in range(positive, size, width // 2)}
    return np.array(sorted(blocks))


class _Judge:
    def __init__(
        self, shares: np.ndarray, starts: np.ndarray, owner: np.ndarray, evidence: float
    ) -> None:
        self.shares, self.starts, self.owner, self.evidence = shares, starts[:-1], owner, evidence
        # Variable v covers the stretch from v to v + 1.
        self.after = np.cumsum(shares).astype(np.float32)
        self.before = self.after - shares.astype(np.float32)

    def bars(self, counts: np.ndarray, holders: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """Flags of the barred cells, and of the firmly barred ones."""
        counts_before = np.cumsum(np.pad(counts, [(1, 0), (0, 0)]), axis=0, dtype=np.int32)
        holders_before = np.append(0, np.cumsum(holders))
        changes = np.zeros((len(counts) + 1, 2, counts.shape[1]), dtype=np.int16)
        for part in np.array_split(blocks, 1 + len(blocks) * counts.shape[1] // CELLS_AT_ONCE):
            low, high = part.T
            seen = counts_before[high] > counts_before[low]
            needed = self.evidence / (holders_before[high] - holders_before[low])
            needed = (needed[:, None, None] * [[1], [FIRM]]).astype(np.float32)
            empty = (np.maximum(self._gaps(seen), self._skipped(seen)) * ~seen)[:, None] >= needed
            for start, end, flags in zip(low, high, empty, strict=True):
                changes[start] += flags
                changes[end] -= flags
        covered = np.cumsum(changes[:-1], axis=0, dtype=np.int16).transpose(1, 0, 2) > 0
        return covered | self._fixed(counts, holders)

    def _gaps(self, seen: np.ndarray) -> np.ndarray:
        """The share of all rows that lies in the run of unseen states around each state."""
        owner = self.owner.astype(np.float32)
        left = np.maximum.accumulate(np.where(seen, self.after, owner), axis=1)
        right = np.where(seen, self.before, owner + 1)[:, ::-1]
        return np.minimum.accumulate(right, axis=1)[:, ::-1] - left

    def _partners(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By variable: whether one state alone is seen, and the share of the unseen ones."""
        single = np.add.reduceat(seen, self.starts, axis=1, dtype=np.int32) == 1
        return single, 1 - np.add.reduceat(seen * self.shares, self.starts, axis=1)

    def _skipped(self, seen: np.ndarray) -> np.ndarray:
        """Where a block always comes with one answer, the share of all the others together."""
        single, unseen = self._partners(seen)
        return (single * unseen).astype(np.float32).take(self.owner, axis=1)

    def _fixed(self, counts: np.ndarray, holders: np.ndarray) -> np.ndarray:
        """Where a code fixes another, its common values are evidence for its rare ones."""
        single, unseen = self._partners(counts > 0)
        telling = unseen > 0.5
        fixing = (single & telling).sum(axis=0) >= FIXING_SHARE * len(counts)
        fixing &= (holders - 1) @ (single * unseen) >= FIRM * self.evidence
        return (counts == 0) & (single & fixing)[:, self.owner]
