"""Every metric, by the name that the setting `skip` takes."""

from importlib import import_module

from raysynth.metrics.core.base import Metric

# A line here (a module with a METRIC) adds a metric to evaluate, the report and the contract tests.
MODULES = {
    "variables": "fidelity.variables",
    "tables": "fidelity.tables",
    "associations": "fidelity.associations",
    "classifier": "fidelity.propensity",
    "robustness": "fidelity.robustness",
    "wasserstein": "geometry.wasserstein",
    "neighbours": "geometry.neighbours",
    "svdd": "geometry.svdd",
    "frechet": "geometry.frechet",
    "cramer_von_mises": "geometry.cramer_von_mises",
    "impossible": "plausibility.impossible",
    "zeros": "plausibility.zeros",
    "supports": "plausibility.supports",
    "estimates": "utility.estimates",
    "prediction": "utility.prediction",
    "copies": "disclosure.copies",
    "shadows": "disclosure.nndr",
    "closest": "disclosure.dcr",
    "attacks": "disclosure.attacks",
    "keys": "disclosure.keys",
    "household_tables": "fidelity.household_tables",
    "household_faults": "plausibility.household_faults",
    "household_exposure": "disclosure.household_exposure",
}
METRICS: dict[str, Metric] = {
    name: import_module(f"raysynth.metrics.{module}").METRIC for name, module in MODULES.items()
}
MEASURES = {name: one for metric in METRICS.values() for name, one in metric.measures.items()}
