"""Codes that are bands of a number, such as age groups and income deciles."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from raysynth.disclosure.policy import Policy, roundest_between
from raysynth.survey.variable import MISSING, Variable

MAX_BANDS = 100
SCREENED_ROWS = 300


def find_bands(
    variables: Mapping[str, Variable], households: np.ndarray, policy: Policy
) -> dict[str, dict[str, np.ndarray]]:
    """For each number, the codes that are bands of it, with the values after which they change.

    With bins that straddle none of these, each bin fixes the code, which is then learned like any
    other structural zero.
    """
    codes = {
        name: variable.codes_in(tuple(one for one in variable.labels if one != MISSING), -1)
        for name, variable in variables.items()
        if variable.numbers is None and 2 <= len(variable.labels) <= MAX_BANDS
    }
    bands: dict[str, dict[str, np.ndarray]] = {}
    for name, variable in variables.items():
        if (numbers := variable.numbers) is not None:
            rows = np.flatnonzero(np.nan_to_num(numbers))
            rows = rows[np.argsort(numbers[rows], kind="stable")]
            few = rows[np.unique(numbers[rows], return_index=True)[1]]
            few = few[:: 1 + len(few) // SCREENED_ROWS]
            for other, code in codes.items():
                if _in_runs(code[few], policy):
                    coded = rows[code[rows] >= 0]
                    found = _breaks(numbers[coded], code[coded], households[coded], policy)
                    if len(found):
                        bands.setdefault(name, {})[other] = found
    return bands


def _in_runs(codes: np.ndarray, policy: Policy) -> bool:
    """A quick screen: along the ordered numbers, a band's code changes about once for each band."""
    codes = codes[codes >= 0]
    changes = int(np.count_nonzero(np.diff(codes)))
    return changes < len(np.unique(codes)) + 4 * policy.min_households


def _breaks(
    ascending: np.ndarray, codes: np.ndarray, households: np.ndarray, policy: Policy
) -> np.ndarray:
    """Empty unless the codes' ranges overlap in their ends at most.

    A range leaves out the rare households at each end, so that none of them sets or spoils it.
    """
    ranges: list[tuple[float, float]] = []
    counts = np.bincount(codes)
    for code in np.argsort(-counts)[: np.count_nonzero(counts)]:  # most pairs fail at the second
        numbers, homes = ascending[codes == code], households[codes == code]
        if len(firsts := pd.unique(homes)) >= 2 * policy.min_households:
            inner = policy.min_households - 1
            low = numbers[(homes == firsts[inner]).argmax()]
            high = numbers[::-1][(homes[::-1] == pd.unique(homes[::-1])[inner]).argmax()]
            if any(min((low, high), one)[1] > max((low, high), one)[0] for one in ranges):
                return np.empty(0)
            ranges.append((low, high))
    ranges.sort()
    ends, starts = [high for _, high in ranges[:-1]], [low for low, _ in ranges[1:]]
    breaks = []
    for end, start in zip(ends, starts, strict=True):
        edge = end if end == start else _round_edge(end, start)
        # Whether the edge's own number belongs below or above, its bin tells.
        breaks += [edge, np.nextafter(edge, -np.inf)]
    return np.array(breaks)


def _round_edge(end: float, start: float) -> float:
    """The roundest number from the end of one band to the start of the next, both included."""
    slack = 1e-6 * (start - end)
    return roundest_between(end - slack, start + slack)
