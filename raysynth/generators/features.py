"""States as numeric features. Neighbouring bins share features, so they inform each other."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.special import ndtri

from raysynth.encoding.encoder import Encoder

Columns = Sequence[np.ndarray] | np.ndarray  # the states of each earlier variable

SPIKE_SHARE = 0.04  # a value is a spike from this share of the numbers other than zero
BINS_PER_KNOT = 5


def spikes(encoder: Encoder) -> np.ndarray:
    """Flags the states that are unlike their neighbours: labels, zero, and very common values."""
    flags = np.ones(encoder.size, dtype=bool)
    if encoder.bins:
        low, high = encoder.ranges
        shares = np.array(encoder.shares[len(encoder.labels) :])
        common = shares >= SPIKE_SHARE * shares[low != 0].sum()
        # Up to four negative values are taken for codes, such as -9; more are amounts.
        code = (low == 0) | ((low < 0) & ((low < 0).sum() <= 4))
        flags[len(encoder.labels) :] = (low == high) & (common | code)
    return flags


def coarse_classes(encoder: Encoder, sizes: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` classes of states: one for each common spike, and quantiles of the rest."""
    own = np.flatnonzero(spikes(encoder))
    own = own[np.argsort(-sizes[own], kind="stable")][: most // 3 if encoder.bins else most - 1]
    rest = sizes.astype(float)
    rest[own] = 0
    middles = (np.cumsum(rest) - rest / 2) / (rest.sum() * 1.000001 or 1)
    classes = len(own) + (middles * (most - len(own))).astype(np.int32)
    classes[own] = np.arange(len(own))
    return np.unique(classes, return_inverse=True)[1].astype(np.int32)


def midranks(encoder: Encoder, states: np.ndarray) -> np.ndarray:
    """Among these states, the weighted share below each one plus half of its own."""
    shares = np.array(encoder.shares)[states]
    return (np.cumsum(shares) - shares / 2) / shares.sum()


def _nonzero_bins(encoder: Encoder) -> np.ndarray:
    return len(encoder.labels) + np.flatnonzero(encoder.ranges.sum(axis=0))


def normal_scores(encoder: Encoder) -> np.ndarray:
    """Phi^-1(midrank) of each bin among the numbers other than zero; 0 for labels and for zero."""
    scores, amounts = np.zeros(encoder.size), _nonzero_bins(encoder)
    scores[amounts] = ndtri(midranks(encoder, amounts))
    return scores


def state_features(encoder: Encoder) -> csr_array:
    """States by features: spike indicators, a quadratic in the normal score, a linear spline."""
    own = spikes(encoder)
    if own.all() and len(encoder.bins) < 3:
        return eye_array(encoder.size, dtype=np.float32, format="csr")
    scores, amounts = normal_scores(encoder), _nonzero_bins(encoder)
    knots = np.linspace(0, len(amounts) - 1, 2 + len(amounts) // BINS_PER_KNOT)
    hats = np.zeros((encoder.size, len(knots)))
    distances = np.abs(np.arange(len(amounts))[:, None] - knots) / (knots[1] or 1)
    hats[amounts] = np.maximum(0, 1 - distances)
    trend = [scores, (scores**2 - 1) * (scores != 0) / 3]
    features = np.column_stack([np.eye(encoder.size)[:, own], *trend, hats])
    return csr_array(features, dtype=np.float32)
