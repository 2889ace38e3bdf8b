"""The search of every two-way table for regions that are empty beyond chance.

A region is a block of one variable's neighbouring states, crossed with some states of the other.
It counts as empty if fewer than `least` households lie in it. The evidence for it is the number of
households that independent answers would put there.

A region never ends just where its fifth household would come in, as the edge would then point at
that household. It ends beside a frequent cell, or on a fixed grid.

The thin tail of a table can be tiled with such regions, which together hold many households. So
regions are taken in order of their evidence, and only while they stay nearly empty as a whole.
Below that, a level of evidence counts if its own cells are nearly empty.

The kernels use plain loops, which numba compiles several times faster than array functions.
"""

from typing import NamedTuple

import numba
import numpy as np

GRID = 2  # bins
NONE = -1
LEVELS = 64  # of evidence; each has 1.4 times the evidence of the one below
# A table's regions may hold this share of their expected households, for a rule that gives way and
# for a hard one. The first was tuned on the benchmark survey recs.
TOLERATED = (0.12, 0.002)
ALONE = 3  # times the needed evidence make a single rare cell a hard zero
FIXING_SHARE = 0.9  # of a variable's states must have one partner each, for it to fix another


class TableSide(NamedTuple):
    """One variable's states, in an order in which neighbours are alike."""

    states: np.ndarray  # of each row; rows lie household by household
    shares: np.ndarray  # of the rows, by state
    holders: np.ndarray  # households, by state
    amounts: np.ndarray  # flags the bins of a finely measured number
    on_grid: np.ndarray  # flags the places from 0 to the number of states where a region may end
    blocks: np.ndarray  # start, end, and the state beside an end that is off the grid, or NONE
    places: np.ndarray  # of its states in the list of all states


class TwoWayTable(NamedTuple):
    """A two-way table. Each cell has a linked list with one row of each of its households."""

    above: np.ndarray  # households, summed over the states of the first variable before each
    last_row: np.ndarray
    previous_row: np.ndarray
    households: np.ndarray
    least: int
    largest: int  # household size


@numba.njit(cache=True, nogil=True)
def grade_regions(
    first: TableSide, second: TableSide, blank: TwoWayTable, needed: np.ndarray, out: np.ndarray
) -> None:
    """Set `out`, states by states, to 1 or 2 where the evidence reaches needed[0] or needed[1].

    `blank` supplies the households, and room for the linked lists.
    """
    height, width, households = len(first.shares), len(second.shares), blank.households
    ours = TwoWayTable(
        np.full((height + 1, width), 0, np.int32),
        np.full((height, width), NONE, np.int32),
        *blank[2:],
    )
    counts = ours.above[1:]
    for row in range(len(households)):
        cell = np.uint32(first.states[row]), np.uint32(second.states[row])  # unsigned is faster
        last = ours.last_row[cell]
        if last == NONE or households[np.uint32(last)] != households[row]:
            counts[cell] += 1
            ours.previous_row[row], ours.last_row[cell] = last, row
    theirs = TwoWayTable(
        np.full((width + 1, height), 0, np.int32),
        np.full((width, height), NONE, np.int32),
        *blank[2:],
    )
    any_rare = False
    for left in range(height):
        for right in range(width):
            count = ours.above[left + 1, right]
            any_rare |= count < blank.least
            ours.above[left + 1, right] += ours.above[left, right]
            theirs.above[right + 1, left] = theirs.above[right, left] + count
            theirs.last_row[right, left] = ours.last_row[left, right]
    if not any_rare:
        return

    evidence = _evidence(ours, first, second, needed)
    transposed = _evidence(theirs, second, first, needed)
    # Each household gets the level of the best evidence that it contradicts.
    # The first row is for all structural zeros. The second is for hard ones, and leaves out the
    # cells of amounts, whose limits are not hard anyway.
    expected, inside = np.zeros((2, LEVELS)), np.zeros((2, LEVELS))
    level_of = np.zeros((2, households[-1] + 1))
    for left in range(height):
        for right in range(width):
            found = evidence[left, right] = max(evidence[left, right], transposed[right, left])
            grades = 1 if first.amounts[left] or second.amounts[right] else 2
            for grade in range(grades if found else 0):
                level = _level(found, needed[0])
                expected[grade, level] += first.holders[left] * second.shares[right]
                row = ours.last_row[left, right]
                while row != NONE:
                    if level > level_of[grade, households[row]]:
                        inside[grade, int(level_of[grade, households[row]])] -= 1
                        inside[grade, level] += 1
                        level_of[grade, households[row]] = level
                    row = ours.previous_row[row]
    soft = _lowest_level(inside[0], expected[0], TOLERATED[0], blank.least)
    hard = _lowest_level(inside[1], expected[1], TOLERATED[1], blank.least)
    for left, row in enumerate(first.places):
        for right, column in enumerate(second.places):
            found = evidence[left, right]
            if found:
                level = _level(found, needed[0])
                count, total = inside[0, level], expected[0, level]
                nearly_empty = total >= needed[0] and count <= max(
                    blank.least - 1, TOLERATED[0] * total
                )
                # A rare cell that is evidence enough by itself counts, whatever the others hold.
                if first.holders[left] * second.shares[right] >= ALONE * needed[0]:
                    out[row, column] = out[column, row] = 2
                elif level >= soft or nearly_empty:
                    grade = 1 + (level >= max(soft, hard) and found >= needed[1])
                    out[row, column] = out[column, row] = grade


@numba.njit(cache=True, nogil=True)
def _level(evidence: float, needed: float) -> int:
    return min(LEVELS - 1, 1 + int(2 * np.log2(evidence / needed)))


@numba.njit(cache=True, nogil=True)
def _lowest_level(inside: np.ndarray, expected: np.ndarray, share: float, least: int) -> int:
    """The lowest level from which on the regions stay nearly empty together."""
    total = 0.0
    for level in range(LEVELS - 1, 0, -1):
        total += inside[level] * (inside[level] > share * expected[level])
        if total >= least:
            return level + 1
    return 0


@numba.njit(cache=True, nogil=True)
def _evidence(
    table: TwoWayTable, first: TableSide, second: TableSide, needed: np.ndarray
) -> np.ndarray:
    """For each cell, the highest expected count of a rare region that holds it."""
    above, (height, width) = table.above, table.last_row.shape
    evidence, every = np.zeros((height, width)), np.empty(width, np.int64)
    others, partners = np.empty(width, np.int64), np.empty(height, np.int64)
    rare = np.zeros(width)
    for state in range(width):
        every[state] = state
    partners[:] = NONE
    fixed, fixing_evidence = 0, 0.0
    for index in range(len(first.blocks)):
        block = first.blocks[index]
        low, high = block[0], block[1]
        holders, count, partner, unseen = 0, 0, NONE, 0.0
        for state in range(low, high):
            holders += first.holders[state]
        if holders < needed[0] and high > low + 1:
            continue
        for state in range(width):
            total = above[high, state] - above[low, state]
            rare[state] = total < table.least or (
                total <= (table.least - 1) * table.largest
                and _is_rare(table, low, high, every[state : state + 1])
            )
            if not rare[state]:
                partner = state
                continue
            others[count], count, unseen = state, count + 1, unseen + second.shares[state]
            if holders * second.shares[state] >= needed[0]:
                _mark(evidence, table, block, every[state : state + 1], holders, second, needed)

        # One answer alone is given: a skip pattern, or a code that fixes another.
        if count == width - 1 and _is_rare(table, low, high, others[:count]):
            _mark(evidence, table, block, others[:count], holders, second, needed)
            if high == low + 1:
                partners[low] = partner
                fixed += unseen > 0.5
                fixing_evidence += (holders - 1) * unseen
            continue

        # From each possible start, the longest run of rare states that is still rare as a whole.
        reached = 0
        for start in range(width):
            if rare[start] and (second.on_grid[start] or not rare[start - 1]):
                end = start
                for stop in range(max(start, reached) + 1, width + 1):
                    if not rare[stop - 1]:
                        break
                    if second.on_grid[stop] or not rare[stop]:
                        if not _is_rare(table, low, high, every[start:stop]):
                            break
                        end = reached = stop
                # An end among rare cells has reached the first households, so it steps back.
                begin = start + GRID * (start > 0 and rare[start - 1] > 0)
                end -= GRID * (end < width and rare[end] > 0)
                _mark(
                    evidence, table, block, every[begin : max(begin, end)], holders, second, needed
                )

    # Where one code fixes another, as a town fixes its county, the frequent towns are evidence
    # for the small ones.
    if fixed >= FIXING_SHARE * height and fixing_evidence >= needed[1]:
        for left in range(height):
            for right in range(width * (partners[left] != NONE)):
                if right != partners[left]:
                    evidence[left, right] = max(evidence[left, right], fixing_evidence)
    return evidence


@numba.njit(cache=True, nogil=True)
def _mark(
    evidence: np.ndarray,
    table: TwoWayTable,
    block: np.ndarray,
    states: np.ndarray,
    holders: int,
    second: TableSide,
    needed: np.ndarray,
) -> None:
    """Record a rare region's evidence. `holders` are the households of the whole block."""
    expected, beside = 0.0, block[2]
    for state in states:
        expected += holders * second.shares[state]
    if expected >= needed[0] and (
        beside == NONE or not _is_rare(table, beside, beside + 1, states)
    ):
        for row in range(block[0], block[1]):
            for state in states:
                evidence[row, state] = max(evidence[row, state], expected)


@numba.njit(cache=True, nogil=True)
def _is_rare(table: TwoWayTable, low: int, high: int, states: np.ndarray) -> bool:
    """Whether a region has fewer than `least` distinct households."""
    total = 0
    for state in states:
        total += table.above[high, state] - table.above[low, state]
    # A household is counted in each cell that has a member of it, so the total may be too high.
    if not table.least <= total <= (table.least - 1) * table.largest:
        return total < table.least
    found, count = np.empty(table.least, np.int64), 0
    for left in range(low, high):
        for right in states:
            row = table.last_row[left, right]
            while row != NONE:
                found[count], place = table.households[row], 0
                while found[place] != found[count]:
                    place += 1
                count += place == count  # a new household
                if count == table.least:
                    return False
                row = table.previous_row[row]
    return True
