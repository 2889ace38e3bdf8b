"""Machine-learning efficacy: train on synthetic, test on real (TSTR)."""

import numpy as np
from sklearn.metrics import roc_auc_score

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.default_keys import keys_and_targets
from raysynth.metrics.core.rows import CodedRows
from raysynth.metrics.fidelity.propensity import boosted_trees, features
from raysynth.survey.estimators import Distribution

MAX_ROWS = 20_000  # to train on; more take longer


def _outcome(rows: CodedRows, target: int, train: CodedRows) -> np.ndarray:
    """Whether a number is above the median, or a category is the commonest."""
    if target in train.scheme.numeric and not np.isnan(train.number(target)).all():
        median = Distribution.of(train.number(target), train.weights).quantile(0.5)
        return rows.number(target) > median
    return rows.codes[target] == np.bincount(train.codes[target], train.weights).argmax()


def _compute(case: Case) -> Result:
    test, train = case.holdout, case.reference.train_rows
    sample, scores = case.synthetic.thinned(MAX_ROWS, case.rng), {}
    inputs, test_inputs = features(sample), features(test)
    for target in keys_and_targets(case)[1] if len(train.codes) > 1 else ():
        labels, truth = _outcome(sample, target, train), _outcome(test, target, train)
        if truth.all() or not truth.any():
            continue
        guesses = np.zeros(len(test))
        if labels.any() and not labels.all():
            weights = np.round(sample.weights * len(sample), 6)
            model = boosted_trees().fit(np.delete(inputs, target, 1), labels, weights)
            guesses = model.decision_function(np.delete(test_inputs, target, 1))
        name = train.scheme.names[target]
        scores[name] = roc_auc_score(truth, guesses, sample_weight=test.weights)
    if not scores:
        raise NotApplicableError("no target varies in the holdout")
    return Result({"tstr_auc": np.mean(list(scores.values()))}, {"targets": scores})


METRIC = Metric(
    "Train on synthetic, test on real",
    "use",
    "Boosted trees learn from the synthetic file whether each target is above its median, or is "
    "its commonest answer, from all other variables. They are tested on the holdout.",
    _compute,
    {"tstr_auc": Measure("AUC on real rows, mean over targets", None, "higher")},
    counts_rows=True,
    extra=True,
)
