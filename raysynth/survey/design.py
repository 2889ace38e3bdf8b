"""The sample's design: weights, households, strata, clusters and replicates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysynth.errors import InputError
from raysynth.io.cells import Cells
from raysynth.io.table import CellTable
from raysynth.io.tidying import ends_in_totals
from raysynth.schema import Kind, Schema
from raysynth.survey.variable import Variable, constant_within

MIN_CLUSTERS = 100  # with fewer, a holdout of whole clusters is too unlike the rest
# The largest share of clusters that released answers, such as the town, may identify. Beyond it, a
# holdout of whole clusters lies in other places, and a model that only learned which places occur
# would score as if it had memorised people.
MOST_SINGLED_OUT = 0.1
# Within these limits, whole weights add up exactly, and squares and ratios of weights are finite.
SMALLEST_WEIGHT, SMALLEST_TOTAL, LARGEST_TOTAL = 1e-30, 1e-9, 1e15


@dataclass(frozen=True)
class Design:
    """What the file tells of the sample's design, row by row, for variances."""

    strata: np.ndarray | None = None  # integer codes
    clusters: np.ndarray | None = None  # primary sampling units; codes distinct across strata
    replicates: np.ndarray | None = None  # rows by replicates, as ratios to the main weight
    # Permanent random numbers: uniform from 0 to 1, and the same for a household in every wave.
    random_numbers: np.ndarray | None = None

    @classmethod
    def of(cls, table: CellTable, schema: Schema, weights: np.ndarray) -> "Design":
        strata = columns_of(table, schema, "stratum")
        replicates = columns_of(table, schema, "replicate_weight")
        ratios = [np.nan_to_num(one.numbers)[one.codes] / weights for one in replicates]
        return cls(
            group_rows(strata, blanks_apart=False) if strata else None,
            cluster_codes(table, schema),
            np.column_stack(ratios) if ratios else None,
        )

    def take(self, rows: np.ndarray) -> "Design":
        return Design(*(None if part is None else part[rows] for part in vars(self).values()))

    def units(self, households: np.ndarray, answers: Iterable[Variable]) -> np.ndarray:
        """The groups that a split keeps whole: clusters if they suit a holdout, else households."""
        if self.clusters is None:
            return households
        _, firsts, clusters, sizes = np.unique_all(self.clusters)
        even = len(sizes) >= MIN_CLUSTERS and sizes.max() < 0.05 * len(households)
        if not (even and constant_within(clusters, households)):
            return households
        every = (variable.answer_ids() for variable in answers)
        shared = [ids[firsts] for ids in every if constant_within(ids, clusters)]
        places = [np.zeros(len(sizes)), *shared]  # a column of answers for each cluster
        alone = np.unique(places, axis=1, return_counts=True)[1] == 1
        return households if alone.sum() > MOST_SINGLED_OUT * len(sizes) else clusters


def columns_of(table: CellTable, schema: Schema, kind: Kind) -> list[Cells]:
    return [table.columns[name] for name in schema.names(kind) if name in table.columns]


def cluster_codes(table: CellTable, schema: Schema) -> np.ndarray | None:
    """Each row's cluster. A file's cluster numbers may restart in each stratum or wider area."""
    if not (clusters := columns_of(table, schema, "cluster")):
        return None
    areas = (area for name in schema.names("cluster") for area in schema.columns[name].within)
    wider = [table.columns[area] for area in areas if area in table.columns]
    strata = columns_of(table, schema, "stratum")
    return group_rows([*strata, *wider, *clusters], blanks_apart=False)


def group_rows(keys: Sequence[Cells], blanks_apart: bool = True) -> np.ndarray:
    """A code from 0 for each combination of keys.

    With `blanks_apart`, each row whose keys are all blank is a group of its own.
    """
    groups = np.zeros(len(keys[0].codes), dtype=np.int64)
    for cells in keys:
        groups = pd.factorize(groups * len(cells.texts) + cells.codes)[0]
    keyless = ~np.any([cells.filled[cells.codes] for cells in keys], axis=0)
    if blanks_apart and keyless.any():
        groups = pd.factorize(np.where(keyless, -1 - np.arange(len(groups)), groups))[0]
    return groups


def weighted_rows(table: CellTable, name: str | None) -> tuple[CellTable, np.ndarray]:
    """The rows of positive weight, and their weights. Without a weight column, each is 1."""
    if name is None:
        return table, np.ones(len(table))
    cells, numbers = table.columns[name], table.columns[name].numbers
    faults = {
        "blank": ~cells.filled,
        "not a number": cells.words,
        "negative": numbers < 0,
        f"too large (over {LARGEST_TOTAL:g})": numbers > LARGEST_TOTAL,
        f"too small (under {SMALLEST_WEIGHT:g})": (numbers > 0) & (numbers < SMALLEST_WEIGHT),
    }
    for fault, texts in faults.items():
        if texts.any():
            others = int(cells.counts[texts].sum()) - 1
            more = f" and {others:,} more" if others else ""
            remedy = "; correct or rescale the column" if fault.startswith("too") else ""
            place = cells.first_row(texts) + more
            raise InputError(f"weight {name!r} is {fault} in {place}{remedy}")
    weights = cells.row_numbers
    if not weights.any():
        raise InputError(f"weight {name!r} is zero in every row")
    if not SMALLEST_TOTAL <= weights.sum() <= LARGEST_TOTAL:
        raise InputError(
            f"the sum of weight {name!r} must lie between {SMALLEST_TOTAL:g} and "
            f"{LARGEST_TOTAL:g}; rescale the column"
        )
    kept = weights > 0
    if zeros := len(kept) - int(kept.sum()):
        table = table.noting(f"Dropped {zeros:,} {'row' if zeros == 1 else 'rows'} of zero weight.")
    if ends_in_totals(table, weights):
        kept[-1] = False
        table = table.noting("Dropped the last row, which holds the totals of the others.")
    return table.take(np.flatnonzero(kept)), weights[kept]


def hold_out(
    households: np.ndarray,
    share: float,
    rng: np.random.Generator,
    random_numbers: np.ndarray | None = None,
) -> np.ndarray:
    """Flags the rows of a share of households: a random one, or that of the highest numbers."""
    count = int(households.max()) + 1
    held = round(count * share)
    if not 0 < held < count:
        raise InputError(f"a share of {share} of {count} households leaves one part empty")
    ranks = rng.permutation(count)
    if random_numbers is not None:
        of_household = np.bincount(households, random_numbers) / np.bincount(households)
        ranks = np.argsort(np.argsort(-of_household))
    return (ranks < held)[households]
