"""Design-based variances of weighted sums, which serve any estimate through its influence."""

import numpy as np
import pandas as pd

from raysynth.metrics.core.rows import Rows


def design_name(rows: Rows) -> str:
    if rows.design.replicates is not None:
        return "replicate weights"
    units = "households" if rows.households.max() + 1 < len(rows) else "rows"
    units = units if rows.design.clusters is None else "clusters"
    return f"{units} drawn with replacement" + ("" if rows.design.strata is None else " in strata")


def standard_errors(influence: np.ndarray, rows: Rows, scale: float | None = None) -> np.ndarray:
    """Of the weighted sum of each column of `influence`."""
    terms, design = influence * rows.weights[:, None], rows.design
    if design.replicates is not None:
        changes = design.replicates - 1
        # Jackknife, BRR, Fay's method and the bootstrap all scale so that a lone row's variance
        # is its own square, which gives the factor away.
        scale = scale or 1 / np.einsum("ij,ij->i", changes, changes).mean()
        return np.sqrt(scale * ((changes.T @ terms) ** 2).sum(axis=0))

    strata = np.zeros(len(rows), int) if design.strata is None else design.strata
    clusters = rows.households if design.clusters is None else design.clusters
    totals = pd.DataFrame(terms).groupby([strata, clusters]).sum()
    in_stratum = totals.groupby(level=0)
    counts = in_stratum[0].transform("size").to_numpy()[:, None]
    # A stratum's only cluster is set against the mean of all clusters, which errs on the high side.
    centres = np.where(counts > 1, in_stratum.transform("mean"), totals.mean())
    squares = (totals.to_numpy() - centres) ** 2 * counts / np.maximum(counts - 1, 1)
    return np.sqrt(squares.sum(axis=0))
