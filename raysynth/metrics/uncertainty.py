"""Sampling errors of shares among rows that come in households."""

import numpy as np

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
