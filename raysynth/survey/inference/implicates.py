"""Multiply imputed files, which hold several completed copies (implicates) of each respondent.

They are refused. The copies would be taken for members of a household or for separate households,
and five copies of one family's rare answer would pass the frequency rule.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.survey.inference import hints
from raysynth.survey.inference.keys import differ, spaced
from raysynth.survey.inference.profile import Profile

MOST_COPIES = 20
MIN_RESPONDENTS = 30  # among fewer, rows may agree by chance
MIN_DISAGREEMENTS = 15  # between respondents; a column with fewer says nothing
MOST_CODES = 120  # a column with more distinct values is an amount


def refuse_implicates(columns: Sequence[Profile], weights: np.ndarray) -> None:
    """Raise an InputError if the rows form groups of one size that agree on nearly everything."""
    for groups, layout in _groupings(columns, len(weights)):
        copies = groups.shape[1]
        if len(groups) >= MIN_RESPONDENTS and _are_copies(groups, columns, weights):
            raise InputError(
                f"the survey seems to hold {copies} imputed copies (implicates) of each "
                f"respondent, {layout}. They would count as different people, and so defeat the "
                f"protection of rare answers. Keep one copy of each, and multiply its weight by "
                f"{copies} if it takes all copies to sum to the population. If the rows are waves "
                f"of a panel instead, number them in a column named 'wave'"
            )


def _groupings(columns: Sequence[Profile], rows: int) -> Iterator[tuple[np.ndarray, str]]:
    """Ways in which rows may be copies: a matrix with a line of rows for each respondent."""
    for column in columns:
        cells, name = column.cells, repr(column.name)
        if 2 <= len(cells.texts) <= MOST_COPIES and not np.ptp(cells.counts):
            by_copy = np.argsort(cells.codes, kind="stable").reshape(len(cells.texts), -1)
            yield by_copy.T, f"numbered in column {name}"
        elif len(cells.texts) == rows and column.holds_numbers:
            families = pd.factorize(np.nan_to_num(cells.numbers) // 10)[0][cells.codes]
            yield from _equal_groups(families, f"numbered by the last digit of column {name}")
        elif len(cells.texts) * MOST_COPIES >= rows:
            yield from _equal_groups(cells.codes, f"with one value of column {name}")
    for copies in range(MOST_COPIES, 1, -1):
        if rows % copies == 0:
            yield np.arange(rows).reshape(-1, copies), "in adjacent rows"
            yield np.arange(rows).reshape(copies, -1).T, "one whole copy after another"


def _equal_groups(codes: np.ndarray, layout: str) -> Iterator[tuple[np.ndarray, str]]:
    """The groups of the usual size, if nearly all rows are in those."""
    sizes = np.bincount(codes)[codes]
    usual = int(np.bincount(sizes).argmax())
    if 2 <= usual <= MOST_COPIES and np.mean(sizes == usual) >= 0.95:
        rows = np.flatnonzero(sizes == usual)
        yield rows[np.argsort(codes[rows], kind="stable")].reshape(-1, usual), layout


def _are_copies(groups: np.ndarray, columns: Sequence[Profile], weights: np.ndarray) -> bool:
    """Whether a group's first and last rows disagree far less often than two groups' rows do."""
    copies = groups.shape[1]
    within = spaced(groups[:-1, [0, -1]])
    between = spaced(np.column_stack([groups[:-1, -1], groups[1:, 0]]))
    near, far = (np.abs(np.diff(np.log(weights[pairs]))).mean() for pairs in (within, between))
    if near > far / 2:
        return False  # copies have the same weight, or nearly so
    counters, answers, ratios = [], [], []  # a counter numbers the copies, as 1 to 5
    for column in columns:
        codes = column.cells.codes
        inside, outside = differ(codes, within).sum(), differ(codes, between).sum()
        if column.distinct == copies and inside == len(within):
            counters.append(column)
        elif outside >= MIN_DISAGREEMENTS and not _is_identifier(column, groups):
            answers.append(column)
            ratios.append(inside / outside)  # 0 if copies always agree, and 1 for strangers
    named = any(one.hints(hints.IMPLICATE) for one in counters)
    if len(answers) < 2 or np.mean(ratios) > (0.7 if named else 0.45):
        return False
    if named:
        return True
    if any(one.hints(hints.TIME) for one in counters) or not (counters or any(ratios)):
        return False  # a panel, or rows that are repeated with nothing imputed
    # Members of a household differ in sex or age as strangers do, whatever else they share.
    coded = [r for one, r in zip(answers, ratios, strict=True) if one.distinct <= MOST_CODES]
    if sum(ratio > 0.6 for ratio in coded) > (0 if copies == 2 else 0.05 * len(coded)):
        return False
    # In a small table of few codes, rows repeat without being the same respondent.
    steady = [one.cells.codes for one, r in zip(answers, ratios, strict=True) if r < 0.6]
    firsts = pd.DataFrame(np.column_stack([one[within[:, 0]] for one in (weights, *steady)]))
    if firsts.duplicated().mean() > 0.8:
        return False
    return not any(_changes_over_time(one, within, counters) for one in answers)


def _is_identifier(column: Profile, groups: np.ndarray) -> bool:
    """Whether it has a token or a whole number of its own in each row."""
    cells = column.cells
    return len(cells.texts) >= groups.size and not (cells.numbers % 1 > 0).any()


def _changes_over_time(column: Profile, pairs: np.ndarray, counters: Sequence[Profile]) -> bool:
    """Whether it moves one way in most respondents, as age does. Imputations move both ways."""
    changes = _changes(column, pairs)
    if counters and counters[0].holds_numbers:
        changes = changes * _changes(counters[0], pairs)
    moved = np.count_nonzero(changes)
    return bool(moved > len(pairs) / 5 and abs(changes.sum()) > moved / 2)


def _changes(column: Profile, pairs: np.ndarray) -> np.ndarray:
    """For each pair of rows, 1 if the number rises, -1 if it falls, and otherwise 0."""
    first, last = column.cells.numbers[column.cells.codes[pairs]].T
    return (last > first).astype(int) - (last < first)
