"""Exponential tilting, which restores the weighted slopes that a sequential generator flattened.

Whatever keeps a generator from memorising also weakens its slopes, most of all in groups with few
rows and large weights. So a number's probabilities become p(bin) * exp(t * z(bin)), where z is the
bin's normal score, and t depends on one or two earlier answers. Each t is fitted to the mean
weighted residual of its group of rows, where that differs from zero by more than noise.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.disclosure.policy import Policy
from raysynth.encoding.encoder import Encoder
from raysynth.encoding.graph import Node, Role
from raysynth.encoding.table import TrainingTable
from raysynth.generators.base import Arrays, Generator
from raysynth.generators.features import Columns, coarse_classes, normal_scores

Margin = tuple[int, ...]  # the places of earlier variables, whose classes form groups of rows

PREFIX = "tilt."  # of the stored arrays' names
CLASSES = {1: 24, 2: 6}  # for each variable of a margin, by the margin's number of variables
MOST_ROWS = 60_000  # a larger table is thinned, to bound the time
LEAST_BINS = 8  # of a variable that is tilted
LEAST_HOUSEHOLDS = 25  # in a group
PAIRED = 5  # of the most telling earlier variables are also crossed with each other
ROUNDS = 8
LARGEST_STEP = 1.0
NOISE_LEFT = 0.3  # of the sampling variance; a generator has fitted the rest already
GROUPS = max(most**count for count, most in CLASSES.items())  # room for each margin


class Tilting:
    def __init__(self, encoders: list[Encoder], stored: Mapping[str, np.ndarray]) -> None:
        self.encoders = encoders
        # By variable and margin: each group's coefficient t.
        self.found: list[dict[Margin, np.ndarray]] = [{} for _ in encoders]
        for name, steps in stored.items():
            variable, *margin = map(int, name.removeprefix(PREFIX).split("."))
            self.found[variable][tuple(margin)] = steps

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            PREFIX + ".".join(map(str, (variable, *margin))): steps
            for variable, found in enumerate(self.found)
            for margin, steps in found.items()
        }

    def apply(
        self, probabilities: np.ndarray, node: Node, states: Columns, rows: np.ndarray
    ) -> None:
        """Tilt in place. The probabilities of labels and of zero stay as they are."""
        if found := sorted(self.found[node.place].items()):
            steps = np.sum([one[self.groups(margin, states)] for margin, one in found], axis=0)
            scores = normal_scores(node.encoder).astype(np.float32)
            amounts = (scores != 0).astype(np.float32)
            factors = np.exp(np.multiply.outer(scores, steps[rows]))
            before = amounts @ probabilities
            probabilities *= factors
            scale = before / np.maximum(amounts @ probabilities, np.float32(1e-37))
            np.multiply(probabilities, scale, out=probabilities, where=(scores != 0)[:, None])

    def groups(self, margin: Margin, states: Columns) -> np.ndarray:
        classes, most = self._classes[len(margin)], CLASSES[len(margin)]
        groups = classes[margin[0]].take(states[margin[0]])
        for other in margin[1:]:
            groups = groups * most + classes[other].take(states[other])
        return groups

    @cached_property
    def _classes(self) -> dict[int, list[np.ndarray]]:
        return {
            count: [coarse_classes(one, np.array(one.shares), most) for one in self.encoders]
            for count, most in CLASSES.items()
        }


def fit_tilting(
    generator: Generator, arrays: Arrays, table: TrainingTable, constraints: ConstraintSet
) -> Tilting:
    tilting = Tilting(table.graph.encoders, {})
    numbers = [
        n for n in table.graph if n.role != Role.WEIGHT_CLASS and n.encoder.bins[LEAST_BINS - 1 :]
    ]
    if not (generator.sequential and generator.settings.calibrate and numbers):
        return tilting
    kept = slice(None, None, 1 + len(table.weights) // MOST_ROWS)
    states, weights, households = table.states[:, kept], table.weights[kept], table.households[kept]
    policy = Policy(max(LEAST_HOUSEHOLDS, generator.settings.min_households))
    conditionals = generator.sampler(arrays, len(weights), np.random.default_rng(0))
    choices = constraints.free_choices(states, table.heads[kept])
    for node, column, (rows, packed) in zip(table.graph, states, choices, strict=True):
        if node in numbers:
            scores = normal_scores(node.encoder).astype(np.float32)
            amounts = scores[column[rows]] != 0
            if len(rows := rows[amounts]) >= 2 * policy.min_households:
                probabilities = conditionals.probabilities(node.place, rows) + np.float32(1e-20)
                probabilities *= np.unpackbits(packed[amounts], axis=1, count=len(scores)).T
                probabilities[scores == 0] = 0
                search = _Search(tilting, states[: node.place + 1, rows], scores, weights[rows])
                tilting.found[node.place] = search.run(probabilities, households[rows], policy)
        conditionals.observe(node.place, column)
    return tilting


class _Search:
    """Finds the coefficients of one number, the last of `states`, from the rows that hold one."""

    def __init__(
        self, tilting: Tilting, states: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> None:
        self.scores, self.observed = scores, scores[states[-1]]
        self.weights = weights / weights.mean()
        self.margins: list[Margin] = [(other,) for other in range(len(states) - 1)]
        self.groups = np.empty((0, states.shape[1]), dtype=np.int32)
        self._group(tilting, states)
        centred = self.observed - self.observed.mean()
        counts = self._sums(np.ones(len(centred)))
        explained = self._sums(centred) ** 2 / (counts + 1e-9) - centred.var() * (counts > 0)
        telling = np.argsort(-explained.sum(axis=1), kind="stable")[:PAIRED]
        self.margins += combinations(sorted(telling.tolist()), 2)
        self._group(tilting, states)

    def run(
        self, probabilities: np.ndarray, households: np.ndarray, policy: Policy
    ) -> dict[Margin, np.ndarray]:
        """Each round tilts by the margin whose groups are furthest off, and shrinks the step by
        the share of their error that noise explains (James-Stein shrinkage)."""
        found: dict[Margin, np.ndarray] = {}
        usable = policy.censored(self._sums(np.ones(len(households)))) > 0
        errors = None
        for _ in range(ROUNDS):
            totals, first, second = (
                np.array([self.scores**0, self.scores, self.scores**2]) @ probabilities
            )
            residuals = self.weights * (self.observed - first / totals)
            if errors is None:
                # Members of a household err alike, so their residuals are added up first.
                errors = self._sums(residuals * np.bincount(households, residuals)[households])
                errors = NOISE_LEFT * np.maximum(errors, self._sums(residuals**2)) + 1e-9
            gaps = self._sums(residuals) * usable
            squares, cells = (gaps**2 / errors).sum(axis=1), usable.sum(axis=1)
            excess = squares - cells - 2 * np.sqrt(2 * cells)
            if excess[best := int(excess.argmax())] <= 0:
                break
            groups, margin = self.groups[best], self.margins[best]
            usable[best] &= policy.safe_cells(groups, households, self.weights, GROUPS)
            variances = self.weights * (second / totals - (first / totals) ** 2)
            steps = gaps[best] * usable[best] / (np.bincount(groups, variances, GROUPS) + 1)
            steps *= 1 - cells[best] / squares[best]
            steps = steps.clip(-LARGEST_STEP, LARGEST_STEP).astype(np.float32)
            found[margin] = found.get(margin, np.float32(0)) + steps
            probabilities *= np.exp(np.multiply.outer(self.scores, steps)).take(groups, axis=1)
        return found

    def _group(self, tilting: Tilting, states: np.ndarray) -> None:
        new = [tilting.groups(margin, states) for margin in self.margins[len(self.groups) :]]
        self.groups = np.vstack([self.groups, *new])
        count, rows = self.groups.shape
        members = (self.groups + GROUPS * np.arange(count)[:, None]).T.ravel()
        ends = np.arange(0, len(members) + 1, count)
        self._members = csr_array((np.ones(len(members)), members, ends), (rows, count * GROUPS))

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Margins by groups."""
        return (values @ self._members).reshape(-1, GROUPS)
