"""Sampling errors of shares among rows that come in households."""

import numpy as np

from raysynth.metrics.core.rows import Rows

Z = 1.959963984540054  # of a 95% interval


def share_interval(hits: np.ndarray, households: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval for the mean of `hits`, at the size that clustering leaves."""
    share = float(hits.mean())
    variance = (np.bincount(households, hits - share) ** 2).sum() / len(hits) ** 2
    size = len(np.unique(households))
    if variance > 0:
        size = min(len(hits), max(size, share * (1 - share) / variance))
    reach = Z * np.sqrt(max(0.0, share * (1 - share)) / size + (Z / size / 2) ** 2)
    centre, scale = share + Z**2 / size / 2, 1 + Z**2 / size
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


def share_variances(levels: np.ndarray, rows: Rows, shares: np.ndarray) -> np.ndarray:
    """The variance of each level's weighted share, with households as the sampled units."""
    cells, index = np.unique(rows.households * len(shares) + levels, return_inverse=True)
    (household, level), held = np.divmod(cells, len(shares)), np.bincount(index, rows.weights)
    totals = np.bincount(rows.households, rows.weights)
    # The sum over households of (held - share * total)^2, without visiting the empty cells.
    holders = np.bincount(level, held * (held - 2 * shares[level] * totals[household]), len(shares))
    return np.maximum(0, holders + shares**2 * (totals @ totals))
