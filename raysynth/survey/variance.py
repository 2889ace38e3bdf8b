"""Variance estimation: design variances by Taylor linearisation or from replicate weights.

To first order, an estimate's error is the weighted sum of its rows' influences (see `estimators`),
so the variance of a sum serves every estimate. Clusters count as drawn with replacement.
"""

import numpy as np
import pandas as pd

from raysynth.survey.design import Design

Z = 1.959963984540054  # the normal quantile of a 95% interval


def design_name(design: Design, households: np.ndarray) -> str:
    if design.replicates is not None:
        return "replicate weights"
    units = "households" if households.max() + 1 < len(households) else "rows"
    units = units if design.clusters is None else "clusters"
    return f"{units} drawn with replacement" + ("" if design.strata is None else " in strata")


def standard_errors(
    terms: np.ndarray, design: Design, households: np.ndarray, scale: float | None = None
) -> np.ndarray:
    """The standard error of each column's sum. A term is a row's influence times its weight.

    With replicate weights, the variance is scale * sum((replicate's sum - full sum)^2). Otherwise
    each stratum of n clusters adds n / (n - 1) * sum((cluster's total - their mean)^2).
    """
    if design.replicates is not None:
        changes = design.replicates - 1
        # In the jackknife, BRR, Fay's method and the bootstrap, a sum of one term has that term's
        # square as its variance. The scale that is not given follows from this.
        scale = scale or 1 / np.einsum("ij,ij->i", changes, changes).mean()
        return np.sqrt(scale * ((changes.T @ terms) ** 2).sum(axis=0))

    strata = np.zeros(len(terms), int) if design.strata is None else design.strata
    clusters = households if design.clusters is None else design.clusters
    totals = pd.DataFrame(terms).groupby([strata, clusters]).sum()
    in_stratum = totals.groupby(level=0)
    counts = in_stratum[0].transform("size").to_numpy()[:, None]
    # A stratum's only cluster is set against the mean of all clusters, which errs on the high side.
    centres = np.where(counts > 1, in_stratum.transform("mean"), totals.mean())
    squares = (totals.to_numpy() - centres) ** 2 * counts / np.maximum(counts - 1, 1)
    return np.sqrt(squares.sum(axis=0))


def share_variances(
    cells: np.ndarray, households: np.ndarray, weights: np.ndarray, size: int
) -> np.ndarray:
    """The variance of the share of each cell 0 to size - 1, under weights that sum to 1.

    It is the sum over households of (weight in the cell - share * weight in all cells)^2.
    """
    shares, totals = np.bincount(cells, weights, size), np.bincount(households, weights)
    pairs, index = np.unique(households * size + cells, return_inverse=True)
    (household, cell), held = np.divmod(pairs, size), np.bincount(index, weights)
    # The square is multiplied out, so that only a household's occupied cells are visited.
    holders = np.bincount(cell, held * (held - 2 * shares[cell] * totals[household]), size)
    return np.maximum(0, holders + shares**2 * (totals @ totals))


def share_interval(hits: np.ndarray, households: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of `hits`, at the effective size of a cluster sample."""
    share = float(hits.mean())
    variance = (np.bincount(households, hits - share) ** 2).sum() / len(hits) ** 2
    size = len(np.unique(households))
    if variance > 0:
        size = min(len(hits), max(size, share * (1 - share) / variance))
    reach = Z * np.sqrt(max(0.0, share * (1 - share)) / size + (Z / size / 2) ** 2)
    centre, scale = share + Z**2 / size / 2, 1 + Z**2 / size
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)
