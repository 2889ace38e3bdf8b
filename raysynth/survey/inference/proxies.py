"""Columns that would give away a withheld cluster, household key or identifier.

A proxy is the same key under another name, such as a village's name beside its cluster number. An
address is a cluster that is spread over neighbouring columns, such as town, zone and sector.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from raysynth.io.cells import Cells, spell_numbers
from raysynth.io.table import CellTable
from raysynth.schema import Kind, Schema
from raysynth.survey.design import cluster_codes, columns_of, group_rows
from raysynth.survey.inference import hints
from raysynth.survey.inference.keys import (
    BEYOND_AGES,
    ENOUGH,
    HOUSEHOLD_SIZES,
    LARGEST_CLUSTERS,
    USUAL_SIZE,
    Key,
)
from raysynth.survey.inference.profile import Profile, Verdict

NESTED = 0.75  # the least `_nesting` of a proxy; under 1, since real codes have errors
ONE_TO_ONE = 1.25  # values for each group, at most, in a column that renumbers the groups
MIN_VALUES = 3  # repeated values; two may be the "yes" and "no" of a question asked in few places
LEAST_SIZE = 5  # rows in a cluster, on average
MOST_PARTS = 4
LEAST_NUMBERS = 30  # distinct values of the finest part
SPARSE = 0.03  # at most this share of all combinations occurs; weighting cells fill far more


def find_proxies(
    keys: Iterable[Key], table: CellTable, schema: Schema, households: np.ndarray | None
) -> dict[str, Verdict]:
    """New verdicts for those of these columns that would give a withheld one away."""
    clusters = cluster_codes(table, schema)
    identifiers = columns_of(table, schema, "identifier")
    groupings = [one.codes.astype(np.int64) for one in identifiers if one.counts.max() > 1]
    groupings += [] if households is None else [households]
    identifiers += columns_of(table, schema, "household")
    # Where clusters are numbered 1, 2 within strata or towns, those are meant to be released.
    wider = {area for column in schema.columns.values() for area in column.within}
    if all(len(one.texts) < ENOUGH for one in columns_of(table, schema, "cluster")):
        wider.update(schema.names("stratum"))
    verdicts: dict[str, Verdict] = {}
    for key in keys:
        name = key.profile.name
        kind = schema.columns[name].kind
        if kind not in ("categorical", "numeric", "stratum") or name in wider:
            continue
        if clusters is not None and _reveals_clusters(key, kind, clusters, households):
            # As a part of the cluster, a stratum still tells apart clusters of one number.
            verdicts[name] = "cluster" if kind == "stratum" else "drop", "gives the cluster away"
        elif any(_computed_from(key, one) for one in identifiers) or any(
            _reveals_key(key, kind, groups) for groups in groupings
        ):
            verdicts[name] = "identifier" if key.possible else "drop", "gives an identifier away"
    return verdicts


def _reveals_clusters(
    key: Key, kind: Kind, clusters: np.ndarray, households: np.ndarray | None
) -> bool:
    """Whether its values nest in clusters. Households count once, or their incomes would nest."""
    if not _could_nest(key, clusters):
        return False
    codes = key.profile.cells.codes
    rows = np.flatnonzero(key.profile.answers[codes])
    if households is not None:
        held = households[rows] * len(key.profile.cells.texts) + codes[rows]
        rows = rows[np.unique(held, return_index=True)[1]]
    holders = np.bincount(codes[rows])
    values, reached = np.count_nonzero(holders), len(np.unique(clusters[rows]))
    # Without a household key, an amount that a few rows share may be one household's.
    seldom_shared = len(rows) < values * (USUAL_SIZE if households is None else 2)
    if kind == "numeric" and values > ONE_TO_ONE * reached and seldom_shared:
        return False
    repeated = holders[holders > 1]
    # An answer that is given in a few clusters only says something of them, but names none.
    widespread = len(repeated) >= ENOUGH or reached > clusters.max() / 2
    enough = min(len(repeated), reached) >= MIN_VALUES and repeated.sum() > len(rows) / 2
    return bool(enough and widespread and _nesting(codes[rows], clusters[rows]) >= NESTED)


def _reveals_key(key: Key, kind: Kind, groups: np.ndarray) -> bool:
    """Whether its codes nest in the groups. Amounts do not count, as each is one household's."""
    profile = key.profile
    if profile.answers.sum() < ENOUGH or not _could_nest(key, groups):
        return False
    count = groups.max() + 1
    if len(groups) / count > HOUSEHOLD_SIZES[1] and profile.distinct > ONE_TO_ONE * count:
        return False  # such as towns, each of which has one interviewer
    rows = np.flatnonzero(profile.answers[profile.cells.codes])
    answered = key.take(rows)
    if profile.holds_numbers and not answered.integers:
        return False
    long_numbers = profile.holds_numbers and answered.token_like
    coded = len(rows) > len(groups) / 2 and (kind != "numeric" or answered.serial)
    if not (long_numbers or coded):
        return False
    repeats = (answered.profile.cells.counts > 1).sum()
    return bool(repeats >= ENOUGH and _nesting(profile.cells.codes[rows], groups[rows]) >= NESTED)


def _computed_from(key: Key, identifier: Cells) -> bool:
    """Whether it is a linear function of the identifier, such as 100 * household + member."""
    profile = key.profile
    if profile.distinct < max(ENOUGH, len(identifier.texts) / 2) or not profile.holds_numbers:
        return False
    codes = profile.cells.codes
    own = np.where(profile.answers, profile.cells.numbers, np.nan)[codes]
    theirs = identifier.row_numbers
    both = np.isfinite(own) & np.isfinite(theirs)
    own, theirs = own[both], theirs[both]
    if not key.whole or len(np.unique(theirs)) < ENOUGH:
        return False
    # A regression of the identifier on this column then recovers it to within 1.
    errors = theirs - np.polynomial.Polynomial.fit(own, theirs, 1)(own) if np.ptp(own) else theirs
    return bool(np.ptp(errors) < 1)


def _could_nest(key: Key, groups: np.ndarray) -> bool:
    """A quick first test: a value that more rows hold than any group has cannot lie within one."""
    counts, sizes = key.profile.cells.counts[key.profile.answers], np.bincount(groups)
    fitting = np.minimum(counts, sizes.max()).sum()
    return bool(sizes.max() < 0.7 * len(groups) and fitting > NESTED * counts.sum())


def _nesting(codes: np.ndarray, groups: np.ndarray) -> float:
    """For a random row whose code repeats, the chance that another with that code is in its group.

    It is 1 if every code lies within one group.
    """
    holders = np.bincount(codes)
    cells, sizes = np.unique(groups * len(holders) + codes, return_counts=True)
    others = np.maximum(1, holders[cells % len(holders)] - 1)
    return float((sizes * (sizes - 1) / others).sum() / holders[holders > 1].sum())


def find_areas(profiles: Sequence[Profile], weights: np.ndarray) -> tuple[list[str], list[str]]:
    """An address's columns: those of wider areas, to be released, and those to be withheld."""
    most = len(weights) / LEAST_SIZE
    run: list[Profile] = []
    for profile in profiles:
        steady = 0 < np.count_nonzero(np.diff(profile.cells.codes)) < most
        run = [*run[1 - MOST_PARTS :], profile] if steady and Key(profile, weights).possible else []
        if len(run) < 2 or profile.distinct < LEAST_NUMBERS:
            continue
        for parts in (run[start:] for start in reversed(range(len(run) - 1))):
            if coarse := _coarse_parts(parts, weights):
                names = [part.name for part in parts]
                return names[:coarse], names[coarse:]
    return [], []


def _coarse_parts(parts: list[Profile], weights: np.ndarray) -> int:
    """How many of these columns are wider areas; 0 if together they form no cluster."""
    *wider, key = (_joined(parts[:end], weights) for end in range(1, len(parts) + 1))
    count, sizes = key.profile.distinct, [part.distinct for part in parts]
    numbered_within = 2 * max(sizes) <= count <= SPARSE * math.prod(sizes)
    sized = count >= BEYOND_AGES and LEAST_SIZE <= key.mean_size <= LARGEST_CLUSTERS
    if not (numbered_within and sized and key.adjacent and key.shares_weights):
        return 0
    if wider[-1].shares_weights or not _sorted_by(parts, key):
        return 0
    return sum(2 * one.profile.distinct <= count for one in wider)


def _sorted_by(parts: list[Profile], key: Key) -> bool:
    """Whether the file is sorted by the parts, and the last is a small serial number."""
    firsts = np.unique(key.profile.cells.codes, return_index=True)[1]
    numbers = np.array([part.cells.numbers[part.cells.codes[firsts]] for part in parts])
    steps = np.diff(numbers)
    leading = (steps != 0).argmax(axis=0)  # the coarsest part that changes
    rising = steps[leading, np.arange(len(leading))][leading > 0] > 0
    plain = np.median(numbers[-1]) < 1_000 and not parts[-1].hints(hints.CODE)
    return bool(rising.sum() > 0.9 * len(rising) and plain)


def _joined(parts: list[Profile], weights: np.ndarray) -> Key:
    groups = group_rows([part.cells for part in parts], blanks_apart=False)
    cells = Cells(groups, spell_numbers(np.arange(groups.max() + 1.0)))
    return Key(replace(parts[0], cells=cells), weights)
