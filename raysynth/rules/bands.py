"""Codes that are bands of a number, such as age groups and income deciles."""

from collections.abc import Mapping

import numpy as np

from raysynth.survey.variable import MISSING, Variable

MAX_BANDS = 100
SCREENED_ROWS = 300


def find_bands(variables: Mapping[str, Variable]) -> dict[str, dict[str, np.ndarray]]:
    """For each number, the codes that are bands of it, with the values after which they change.

    With bins that straddle none of these, each bin fixes the code, which is then learned like any
    other pair of answers that never go together.
    """
    codes = {
        name: variable
        for name, variable in variables.items()
        if variable.numbers is None and 2 <= len(variable.labels) <= MAX_BANDS
    }
    bands: dict[str, dict[str, np.ndarray]] = {}
    for name, variable in variables.items():
        if (numbers := variable.numbers) is not None:
            rows = np.flatnonzero(np.nan_to_num(numbers))
            few = rows[:: 1 + len(rows) // SCREENED_ROWS]
            for other, code in codes.items():
                if len(_breaks(numbers, code, few)) and len(found := _breaks(numbers, code, rows)):
                    bands.setdefault(name, {})[other] = found
    return bands


def _breaks(numbers: np.ndarray, code: Variable, rows: np.ndarray) -> np.ndarray:
    """Empty unless the code's ranges overlap in their ends at most."""
    low, high = np.full((2, len(code.labels)), [[np.inf], [-np.inf]])
    np.minimum.at(low, code.codes[rows], numbers[rows])
    np.maximum.at(high, code.codes[rows], numbers[rows])
    used = np.flatnonzero((low <= high) & (np.array(code.labels) != MISSING))
    used = used[np.lexsort([high[used], low[used]])]
    ends, starts = high[used[:-1]], low[used[1:]]
    if (ends > starts).any():
        return np.empty(0)
    return np.concatenate([ends, np.nextafter(starts, -np.inf)])
