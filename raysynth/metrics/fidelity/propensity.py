"""Propensity scores: each row's chance of being synthetic, as boosted trees estimate it.

pMSE is the mean of (propensity - 1/2)^2, and S_pMSE is that over its value under random labels.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier as Trees
from sklearn.metrics import log_loss, roc_auc_score

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.rows import CodedRows

MAX_ROWS, TREES = 5_000, 50  # more rows a side, or trees, find finer faults but take longer
MIN_HOUSEHOLDS_A_SIDE = 10  # five for each fold
PERMUTED_ROWS, NAMED = 1_500, 10  # the rows behind permutation importance; the variables listed
MOST_VALUES = 255  # scikit-learn's number of bins


def boosted_trees() -> Trees:
    return Trees(
        learning_rate=0.15,
        max_iter=TREES,
        max_leaf_nodes=12,
        l2_regularization=30.0,
        early_stopping=False,
        random_state=0,
    )


def features(rows: CodedRows) -> np.ndarray:
    """Rows by variables. A numeric variable's labels lie below its numbers' ranks."""
    table = rows.codes.astype(np.float64)
    for numbers, (variable, scale) in zip(rows.numbers, rows.scheme.scales.items(), strict=True):
        ranks = scale.ranks.midpoint(numbers)
        table[variable] = np.where(np.isnan(numbers), -1 - table[variable], ranks)
    return table.T


class PropensityModel:
    """Real and synthetic rows with equal total weight, in two folds that share no household."""

    def __init__(self, real: CodedRows, synthetic: CodedRows, rng: np.random.Generator) -> None:
        if min(real.household_count, synthetic.household_count) < MIN_HOUSEHOLDS_A_SIDE:
            raise NotApplicableError(f"needs {MIN_HOUSEHOLDS_A_SIDE} households in each file")
        both = real.joined(synthetic)
        self.table, self.households = _binned(features(both)), both.households
        self.is_synthetic = np.arange(len(both)) >= len(real)
        self.weights = np.append(real.weights, synthetic.weights)
        self.fold = self._alternate(self.is_synthetic, rng)

    def _alternate(self, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Half of each stratum's households, at random."""
        stratum = np.zeros(self.households.max() + 1, int)
        stratum[self.households] = strata
        order = np.lexsort((rng.random(len(stratum)), stratum))
        return (np.argsort(order) % 2 == 1)[self.households]

    def random_labels(self, rng: np.random.Generator) -> np.ndarray:
        return self._alternate(2 * self.fold + self.is_synthetic, rng)

    def balanced(self, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These rows' weights, with a mean of 1 and the same total for both labels."""
        weights, sides = self.weights[rows], labels[rows].astype(int)
        # Rounded, so that the weights' unit cannot tip a tie between two splits.
        return np.round(weights / np.bincount(sides, weights)[sides] * len(weights) / 2, 6)

    def fit(self, labels: np.ndarray) -> tuple[np.ndarray, Trees]:
        """Each row's propensity score by the other fold's trees, and the trees fitted last."""
        scores = np.empty(len(labels))
        for held in (~self.fold, self.fold):
            model = boosted_trees()
            model.fit(self.table[~held], labels[~held], self.balanced(labels, ~held))
            scores[held] = expit(model.decision_function(self.table[held]))
        return scores, model

    def auc(self, scores: np.ndarray) -> float:
        return float(roc_auc_score(self.is_synthetic, scores, sample_weight=self.weights))

    def pmse(self, labels: np.ndarray, scores: np.ndarray) -> float:
        weights = self.balanced(labels, np.arange(len(labels)))
        return float(np.average((scores - 0.5) ** 2, weights=weights))


def _binned(table: np.ndarray) -> np.ndarray:
    """At most MOST_VALUES a column, which spares scikit-learn its slow weighted quantiles."""
    for column in table.T:
        if len(np.unique(column)) > MOST_VALUES:
            edges = np.quantile(column, np.arange(1, MOST_VALUES) / MOST_VALUES)
            column[:] = np.searchsorted(edges, column)
    return table


def _giveaways(propensity: PropensityModel, model: Trees, case: Case) -> list[Any]:
    """Permutation importance: the rise in held-out log loss when a variable is shuffled."""
    rows = case.rng.permutation(np.flatnonzero(propensity.fold))[:PERMUTED_ROWS]
    table, labels = propensity.table[rows], propensity.is_synthetic[rows]
    weights = propensity.balanced(propensity.is_synthetic, rows)

    def loss() -> float:
        scores = expit(model.decision_function(table))
        return log_loss(labels, scores, sample_weight=weights, labels=[False, True])

    intact, rises = loss(), {}
    for name, column in zip(case.real.scheme.names, table.T, strict=True):
        kept = column.copy()
        case.rng.shuffle(column)
        rises[name] = loss() - intact
        column[:] = kept
    ranked = sorted(rises, key=lambda name: -rises[name])[:NAMED]
    return [{"variable": name, "loss": rises[name]} for name in ranked if rises[name] > 0]


def _compute(case: Case) -> Result:
    propensity = PropensityModel(case.real, case.synthetic, case.rng)
    scores, model = propensity.fit(propensity.is_synthetic)
    pmse = propensity.pmse(propensity.is_synthetic, scores)
    labels = propensity.random_labels(case.rng)
    expected = propensity.pmse(labels, propensity.fit(labels)[0])
    result = Result({"auc": propensity.auc(scores), "pmse": pmse}, reason="too few rows for a tree")
    if expected > 1e-12:
        result.values["s_pmse"] = pmse / expected
    if case.detailed:
        result.details["giveaways"] = _giveaways(propensity, model, case)
    return result


METRIC = Metric(
    "Real or synthetic",
    "distribution",
    f"Boosted trees learn to tell the files apart on half of up to {MAX_ROWS:,} rows a side, and "
    "are tested on the other half. AUC is 0.5 for guessing. S_pMSE is pMSE over what the same "
    "trees reach when households are labelled at random.",
    _compute,
    {
        "auc": Measure("Classifier AUC", 0.5),
        "pmse": Measure("pMSE"),
        "s_pmse": Measure("S_pMSE", 1.0),
    },
    most_rows=MAX_ROWS,
    counts_rows=True,
)
