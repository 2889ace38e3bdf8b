"""Exponential tilting, which restores the weighted relations that a generator has flattened.

Whatever keeps a generator from memorising also weakens its relations, most of all in small groups
and wide surveys. So each variable's probabilities become

    p(state) x exp(sum over margins of offset[the row's group in that margin, the state's class])

A *margin* is a related earlier variable, or a pair of them. The offsets are fitted to the real rows
by iterative scaling (Darroch and Ratcliff, 1972), until each group's expected shares and means are
the observed ones. A gap within sampling noise is left alone, so the offsets are sparse.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from raysynth.calibration.log_linear import Observed, fit_offsets
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.graph import Node
from raysynth.encoding.table import TrainingTable
from raysynth.generators.associations import (
    COARSE,
    GROUPS,
    RANKING_ROWS,
    most_related,
    state_classes,
)
from raysynth.generators.base import Arrays, Generator, ModelSettings
from raysynth.generators.features import Columns, normal_scores, spikes

PREFIX = "tilt."  # of the stored arrays' names
MOST_ROWS = 60_000  # a larger table is thinned, to bound the time
MOST_SPIKES = 32  # classes of labels; rarer ones share the last
# These were tuned on acs and recs.
MOST_RELATED, PAIRED = 30, 6  # earlier variables; the most related are also crossed with each other
LIMITS = {1: 1.0, 2: 1.5}  # standard errors from which a gap is closed, by variables in the margin


class Offsets(NamedTuple):
    """One variable's tilt. A row's place in `table` is a sum of `lookups[start + a state]`."""

    terms: np.ndarray  # rows of: the margin, a variable of it, and the start of its lookups
    lookups: np.ndarray
    table: np.ndarray  # the groups of all margins, by classes
    classes: np.ndarray  # of the variable's states; -1 for one whose probability stays as it is

    @classmethod
    def of(
        cls, margins: Sequence[Mapping[int, np.ndarray]], tables: Columns, classes: np.ndarray
    ) -> "Offsets":
        """A margin has, for each of its variables, what each state adds to the group's number."""
        terms, lookups, first, start = [], [], 0, 0
        for index, (margin, table) in enumerate(zip(margins, tables, strict=True)):
            for place, (variable, lookup) in enumerate(margin.items()):
                terms.append((index, variable, start))
                lookups.append(lookup + first * (place == 0))
                start += len(lookup)
            first += len(table)
        joined = np.concatenate(lookups).astype(np.int32)
        return cls(np.array(terms, np.int32), joined, np.concatenate(tables), classes)

    def apply(self, probabilities: np.ndarray, states: Columns, rows: np.ndarray) -> None:
        groups = np.zeros((self.terms[-1, 0] + 1, len(rows)), dtype=np.int32)
        for margin, variable, start in self.terms:
            column = states[variable]
            groups[margin] += self.lookups[start:].take(
                column[rows] if len(rows) < len(column) else column
            )
        index = torch.from_numpy(np.ascontiguousarray(groups.T))
        sums = embedding_bag(index, torch.tensor(self.table), mode="sum").T.contiguous()
        factors = sums.clamp_(-20, 20).exp_().numpy().take(self.classes, axis=0)
        if not (tilted := self.classes >= 0).all():
            before = probabilities[tilted]
            factors *= before.sum(0) / np.maximum((before * factors[tilted]).sum(0), 1e-37)
            factors[~tilted] = 1
        probabilities *= factors


class Tilting(dict[int, Offsets]):
    """The offsets, by the place of their variable."""

    @classmethod
    def from_arrays(cls, encoders: list[Encoder], stored: Arrays) -> "Tilting":
        fields: dict[int, Arrays] = {}
        for name, array in sorted(stored.items()):
            variable, _, field = name.removeprefix(PREFIX).partition(".")
            fields.setdefault(int(variable), {})[field] = array
        return cls(
            (place, Offsets(**own) if "table" in own else _from_slopes(encoders, place, own))
            for place, own in fields.items()
        )

    def arrays(self) -> Arrays:
        return {
            f"{PREFIX}{place}.{field}": array
            for place, offsets in self.items()
            for field, array in offsets._asdict().items()
        }


def fit_tilting(
    generator: Generator, arrays: Arrays, table: TrainingTable, constraints: ConstraintSet
) -> Tilting:
    tilting = Tilting()
    if not (generator.sequential and generator.settings.calibrate):
        return tilting
    table = table.by_household(1 + len(table.weights) // MOST_ROWS)
    search = _Search(table, generator.settings)
    conditionals = generator.sampler(arrays, len(table.weights), np.random.default_rng(0))
    choices = constraints.free_choices(table.states, table.heads)
    for node, (rows, packed) in zip(table.graph, choices, strict=True):
        if len(rows) >= 10 * search.least and (margins := search.margins(node, rows)):
            probabilities = conditionals.probabilities(node.place, rows) + np.float32(1e-20)
            probabilities *= np.unpackbits(packed, axis=1, count=node.encoder.size).T
            if offsets := search.fit(node, rows, margins, probabilities):
                tilting[node.place] = offsets
        conditionals.observe(node.place, search.states[node.place])
    return tilting


class _Search:
    def __init__(self, table: TrainingTable, settings: ModelSettings) -> None:
        self.states, self.least = table.states, settings.min_households
        self.inputs = table.graph.inputs(settings.predictors)
        self.weights, self.households = table.weights, table.households
        self.fine = [state_classes(one) for one in table.graph.encoders]
        self.coarse = [state_classes(one, COARSE) for one in table.graph.encoders]
        self.coarse_states = np.array(list(map(np.take, self.coarse, self.states)), dtype=np.int8)

    def margins(self, node: Node, rows: np.ndarray) -> list[dict[int, np.ndarray]]:
        """The related earlier variables, the strongest last; then pairs of the strongest."""
        rows = rows[:: 1 + len(rows) // RANKING_ROWS]
        coarse = self.coarse_states[: node.place + 1].take(rows, axis=1)
        places = np.array(self.inputs.get(node.place, range(node.place)), dtype=int)
        related = places[most_related(coarse[-1], coarse[places], MOST_RELATED)].tolist()
        pairs = combinations(related[:PAIRED], 2)
        return [{one: self.fine[one]} for one in reversed(related)] + [
            {first: COARSE * self.coarse[first], second: self.coarse[second]}
            for first, second in pairs
        ]

    def fit(
        self,
        node: Node,
        rows: np.ndarray,
        margins: list[dict[int, np.ndarray]],
        probabilities: np.ndarray,
    ) -> Offsets | None:
        classes, count, scores = _features(node.encoder)
        pooled = probabilities.T @ np.eye(classes.max() + 1, dtype=np.float32)[classes]
        pooled = np.ascontiguousarray(pooled / pooled.sum(axis=1, keepdims=True))
        answers, weights = classes[self.states[node.place, rows]], self.weights[rows]
        real = Observed(
            answers, weights / weights.mean(), self.households[rows], scores, count, self.least
        )
        groups = [sum(x.take(self.states[v, rows]) for v, x in one.items()) for one in margins]
        limits = np.array([LIMITS[len(one)] for one in margins])
        offsets = np.zeros((len(margins), GROUPS, pooled.shape[1]), dtype=np.float32)
        fit_offsets(pooled, real, np.array(groups), limits, offsets)
        used = np.flatnonzero(offsets.any(axis=(1, 2)))
        tables = [offsets[i, : 1 + sum(map(np.max, margins[i].values()))] for i in used]
        return Offsets.of([margins[i] for i in used], tables, classes) if tables else None


def _features(encoder: Encoder) -> tuple[np.ndarray, int, np.ndarray]:
    """Each state's class; how many of the classes are spikes; and the scores of the classes.

    The other classes are a quarter of a normal score wide, so that tails have their own. All
    amounts, spikes too, have two scores: the normal score and the amount, made orthonormal.
    """
    shares, own, normal = np.array(encoder.shares), spikes(encoder), normal_scores(encoder)
    classes, count = np.zeros(encoder.size, dtype=np.int32), min(MOST_SPIKES, int(own.sum()))
    classes[own] = np.minimum(np.argsort(np.argsort(-shares[own], kind="stable")), count - 1)
    classes[~own] = count + np.unique(np.floor(4 * normal[~own]), return_inverse=True)[1]
    mass = np.bincount(classes, shares)
    amounts = np.nan_to_num(encoder.means)
    scored = np.unique(classes[~own | (amounts > 0)])
    if len(scored) < 3:
        return classes, len(mass), np.zeros((0, len(mass)))
    basis = np.array([np.bincount(classes, shares * x) / mass for x in (1, normal, amounts)])
    roots, scores = np.sqrt(mass[scored] / mass[scored].sum()), np.zeros((2, len(mass)))
    scores[:, scored] = np.linalg.qr((basis[:, scored] * roots).T)[0].T[1:] / roots
    return classes, count, scores


def _from_slopes(encoders: list[Encoder], place: int, slopes: Arrays) -> Offsets:
    """Formats 1 and 2 hold a slope on the normal score for each group, by the margin's places."""
    margins, scores = [], normal_scores(encoders[place]).astype(np.float32)
    for name in slopes:
        *others, last = map(int, name.split("."))
        own = {last: state_classes(encoders[last], COARSE if others else 24)}
        margins.append({one: COARSE * state_classes(encoders[one], COARSE) for one in others} | own)
    tables = [np.multiply.outer(one, scores) for one in slopes.values()]
    return Offsets.of(margins, tables, np.where(scores != 0, np.arange(len(scores)), -1))
