"""Every metric. A line here puts it in the evaluation, the report and the contract test."""

from raysynth.metrics import classifier, closest, copies, impossible, tables, wasserstein
from raysynth.metrics.base import Measure, Metric

METRICS: dict[str, Metric] = {
    "tables": tables.METRIC,
    "classifier": classifier.METRIC,
    "wasserstein": wasserstein.METRIC,
    "impossible": impossible.METRIC,
    "copies": copies.METRIC,
    "closest": closest.METRIC,
}

MEASURES: dict[str, Measure] = {
    name: measure for metric in METRICS.values() for name, measure in metric.measures.items()
}
