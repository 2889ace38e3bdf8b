"""Bins for tables and figures, whose edges may be published."""

import numpy as np

from raysynth.disclosure.rare_values import ValueCounts
from raysynth.survey.distribution import SLACK, Distribution

BINS = 10


def fit_edges(counts: ValueCounts) -> np.ndarray:
    """Edges of bins that are closed on the left.

    A value with a tenth of the weight or more has a bin to itself, and the other values are cut
    at their weighted deciles. No bin is rare, though one may be empty.
    """
    values, shares = counts.values, counts.weights / counts.weights.sum()
    alone = counts.frequent & ((shares >= 1 / BINS - SLACK) | (len(values) <= BINS))
    spikes, cuts = values[alone], []
    if not alone.all():
        rest = Distribution.of(values[~alone], shares[~alone])
        deciles = np.unique(rest.quantile(np.arange(1, BINS) / BINS))
        cuts = [counts.substitute(cut) for cut in deciles[deciles > rest.values[0]]]
    edges = [-np.inf]
    for edge in np.unique([*cuts, *spikes, *np.nextafter(spikes, np.inf)]):
        sides = counts.between(edges[-1], edge), counts.between(edge, np.inf)
        # Only a spike may border on an empty bin: other edges would then give away an extreme.
        bounds_spike = edge in spikes or np.nextafter(edge, -np.inf) in spikes
        if all(
            counts.frequent_together(side) or (bounds_spike and not len(side)) for side in sides
        ):
            edges.append(edge)
    return np.array(edges[1:])
