"""Every metric. A line here puts it in the evaluation, the report and the contract test."""

from raysynth.metrics.core.base import Measure, Metric
from raysynth.metrics.disclosure import attacks, copies, household_exposure, keys
from raysynth.metrics.disclosure import dcr as closest
from raysynth.metrics.disclosure import nndr as shadows
from raysynth.metrics.fidelity import (
    associations,
    classifier,
    household_tables,
    robustness,
    tables,
    variables,
)
from raysynth.metrics.geometry import cramer_von_mises, frechet, neighbours, svdd, wasserstein
from raysynth.metrics.plausibility import household_faults, impossible, supports, zeros
from raysynth.metrics.utility import estimates, prediction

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
