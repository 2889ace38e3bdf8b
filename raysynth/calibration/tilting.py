"""Finds the tilts that restore the weighted slopes which a sequential generator has flattened.

Whatever keeps a generator from memorising also weakens its slopes, most of all in groups with
few rows and large weights. So each number's weighted residuals are averaged in groups formed by
earlier variables, and its odds are tilted where they differ from zero by more than noise.
"""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from raysynth.calibration.tilts import CLASSES, Margin, Tilts
from raysynth.constraints.constraint_set import ConstraintSet
from raysynth.disclosure.policy import Policy
from raysynth.encoding.table import Table
from raysynth.generators.base import Arrays, Generator
from raysynth.generators.features import normal_scores

MOST_ROWS = 60_000
LEAST_BINS = 8
LEAST_HOUSEHOLDS = 25  # in a group
PAIRED = 5  # of the most telling earlier variables are also crossed with each other
ROUNDS = 8
LARGEST_STEP = 1.0
NOISE_LEFT = 0.3  # of the sampling variance; a generator has fitted the rest already
GROUPS = max(most**count for count, most in CLASSES.items())  # room for each margin


def find_tilts(generator: Generator, arrays: Arrays, table: Table, logic: ConstraintSet) -> Tilts:
    tilts = Tilts(table.encoders, {})
    numbers = [v for v, encoder in enumerate(table.encoders) if len(encoder.bins) >= LEAST_BINS]
    if not (generator.sequential and generator.settings.calibrate and numbers):
        return tilts
    kept = slice(None, None, 1 + len(table.weights) // MOST_ROWS)
    states, weights, households = table.states[:, kept], table.weights[kept], table.households[kept]
    policy = Policy(max(LEAST_HOUSEHOLDS, generator.settings.min_households))
    draft = generator.sampler(arrays, len(weights), np.random.default_rng(0))
    for variable, (rows, packed) in enumerate(logic.choices(states)):
        if variable and variable in numbers:
            scores = normal_scores(table.encoders[variable]).astype(np.float32)
            amounts = scores[states[variable, rows]] != 0
            if len(rows := rows[amounts]) >= 2 * policy.min_households:
                odds = draft.probabilities(variable, rows) + np.float32(1e-20)
                odds *= np.unpackbits(packed[amounts], axis=1, count=len(odds)).T
                odds[scores == 0] = 0
                search = _Search(tilts, states[: variable + 1, rows], scores, weights[rows])
                tilts.found[variable] = search.run(odds, households[rows], policy)
        draft.observe(variable, states[variable])
    return tilts


class _Search:
    """Over the margins of one number, the last of `states`, in the rows that hold an amount."""

    def __init__(
        self, tilts: Tilts, states: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> None:
        self.scores, self.observed = scores, scores[states[-1]]
        self.weights = weights / weights.mean()
        self.margins: list[Margin] = [(other,) for other in range(len(states) - 1)]
        self.groups = np.empty((0, states.shape[1]), dtype=np.int32)
        self._group(tilts, states)
        centred = self.observed - self.observed.mean()
        counts = self._sums(np.ones(len(centred)))
        explained = self._sums(centred) ** 2 / (counts + 1e-9) - centred.var() * (counts > 0)
        telling = np.argsort(-explained.sum(axis=1), kind="stable")[:PAIRED]
        self.margins += combinations(sorted(telling.tolist()), 2)
        self._group(tilts, states)

    def run(
        self, odds: np.ndarray, households: np.ndarray, policy: Policy
    ) -> dict[Margin, np.ndarray]:
        """Each round tilts by the margin whose groups are furthest off, and shrinks the tilts by
        the share of that which noise explains (James and Stein)."""
        found: dict[Margin, np.ndarray] = {}
        usable = policy.censored(self._sums(np.ones(len(households)))) > 0
        errors = None
        for _ in range(ROUNDS):
            totals, first, second = np.array([self.scores**0, self.scores, self.scores**2]) @ odds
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
            odds *= np.exp(np.multiply.outer(self.scores, steps)).take(groups, axis=1)
        return found

    def _group(self, tilts: Tilts, states: np.ndarray) -> None:
        new = [tilts.groups(margin, states) for margin in self.margins[len(self.groups) :]]
        self.groups = np.vstack([self.groups, *new])
        count, rows = self.groups.shape
        members = (self.groups + GROUPS * np.arange(count)[:, None]).T.ravel()
        ends = np.arange(0, len(members) + 1, count)
        self._members = csr_array((np.ones(len(members)), members, ends), (rows, count * GROUPS))

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Margins by groups."""
        return (values @ self._members).reshape(-1, GROUPS)
