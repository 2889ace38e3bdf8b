"""Every metric. A line here puts it in the evaluation, the report and the contract test."""

from raysynth.metrics import (
    associations,
    attacks,
    classifier,
    closest,
    copies,
    cramer_von_mises,
    estimates,
    frechet,
    household_exposure,
    household_faults,
    household_tables,
    impossible,
    keys,
    neighbours,
    prediction,
    robustness,
    shadows,
    supports,
    svdd,
    tables,
    variables,
    wasserstein,
    zeros,
)
from raysynth.metrics.base import Measure, Metric

METRICS: dict[str, Metric] = {
    "variables": variables.METRIC,
    "tables": tables.METRIC,
    "associations": associations.METRIC,
    "classifier": classifier.METRIC,
    "robustness": robustness.METRIC,
    "wasserstein": wasserstein.METRIC,
    "neighbours": neighbours.METRIC,
    "svdd": svdd.METRIC,
    "frechet": frechet.METRIC,
    "cramer_von_mises": cramer_von_mises.METRIC,
    "impossible": impossible.METRIC,
    "zeros": zeros.METRIC,
    "supports": supports.METRIC,
    "estimates": estimates.METRIC,
    "prediction": prediction.METRIC,
    "copies": copies.METRIC,
    "shadows": shadows.METRIC,
    "closest": closest.METRIC,
    "attacks": attacks.METRIC,
    "keys": keys.METRIC,
    "household_tables": household_tables.METRIC,
    "household_faults": household_faults.METRIC,
    "household_exposure": household_exposure.METRIC,
}

MEASURES: dict[str, Measure] = {
    name: measure for metric in METRICS.values() for name, measure in metric.measures.items()
}
