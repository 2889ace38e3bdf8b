"""How alike the files' pairwise associations are."""

import numba
import numpy as np

from raysynth.metrics.core.base import Case, Measure, Metric, Result
from raysynth.metrics.core.points import Points
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.fidelity.tables import CrossTables, all_leads, table_errors


def correlations(rows: CodedRows) -> np.ndarray:
    """Pearson's, of each pair of numeric variables where both are held. NaN if one is constant."""
    scores, held = Points.standardised(rows).numbers, ~np.isnan(rows.numbers) * 1.0
    weighted = scores * rows.weights
    with np.errstate(divide="ignore", invalid="ignore"):
        mass = (held * rows.weights) @ held.T
        mean, square = weighted @ held.T / mass, (weighted * scores) @ held.T / mass
        variance = np.where(square - mean**2 > 1e-10 * square, square - mean**2, np.nan)
        matrix = (weighted @ scores.T / mass - mean * mean.T) / np.sqrt(variance * variance.T)
    return matrix[np.triu_indices(len(matrix), 1)]


@numba.njit(cache=True, nogil=True)
def cramers_v(levels: np.ndarray, weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of each pair of variables; 0 if one is constant."""
    margins = np.zeros((len(sizes), sizes.max()))
    occupied = np.zeros(len(sizes), np.int64)
    for variable in range(len(sizes)):
        for row, level in enumerate(levels[variable]):
            occupied[variable] += margins[variable, level] == 0
            margins[variable, level] += weights[row]
    values = []
    for second in range(len(sizes)):
        for first in range(second):
            table, phi_squared = np.zeros((sizes[first], sizes[second])), 0.0
            for row, weight in enumerate(weights):
                table[np.uint32(levels[first, row]), np.uint32(levels[second, row])] += weight
            for left in range(sizes[first]):
                for right in range(sizes[second]):
                    expected = margins[first, left] * margins[second, right]
                    if expected > 0:
                        phi_squared += (table[left, right] - expected) ** 2 / expected
            freedom = min(occupied[first], occupied[second]) - 1
            values.append(np.sqrt(phi_squared / freedom) if freedom else 0.0)
    return np.array(values)


def _compute(case: Case) -> Result:
    sides, scheme = (case.real, case.synthetic), case.real.scheme
    result = Result({}, reason="needs two variables of its kind that vary")
    if len(scheme.names) > 1:
        ours, theirs = (cramers_v(one.levels, one.weights, one.level_counts()) for one in sides)
        result.values["cramers_v_error"] = np.abs(ours - theirs).mean()
    categorical = [index for index, coding in enumerate(scheme.codings) if not coding.scale]
    if len(categorical) > 1:
        cells = CrossTables(*sides, categorical)
        errors = table_errors(cells, all_leads(len(categorical), 2))
        result.values["contingency_similarity"] = 1 - errors["tvd"].mean()
    ours, theirs = map(correlations, sides)
    if not np.isnan(ours).all():
        gaps = np.abs(ours - np.nan_to_num(theirs))
        result.values["correlation_similarity"] = 1 - np.nanmean(gaps) / 2
    return result


METRIC = Metric(
    "Associations",
    "distribution",
    "Means over pairs of variables. Correlation similarity is 1 less half the gap between two "
    "weighted Pearson correlations. Contingency similarity is 1 less the total variation of two "
    "categorical variables' table. Cramér's V takes numbers in bins.",
    _compute,
    {
        "correlation_similarity": Measure("Correlation similarity", 1.0, "higher"),
        "contingency_similarity": Measure("Contingency similarity", 1.0, "higher"),
        "cramers_v_error": Measure("Cramér's V, mean absolute error"),
    },
)
