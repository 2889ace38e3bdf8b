"""The report as one HTML page, without scripts or requests."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysynth.metrics.catalogue import MEASURES, METRICS
from raysynth.metrics.findings import Findings
from raysynth.report import answers, charts, wording

TOPICS = {
    "distribution": "Distribution",
    "geometry": "Distances between the files",
    "plausibility": "Plausibility",
    "use": "Use",
    "exposure": "Exposure",
}


def render(findings: Findings, words: wording.Wording) -> str:
    environment = Environment(
        loader=PackageLoader("raysynth.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": wording.number,
        "percent": wording.percent,
        "listed": wording.listed,
        "whole": "{:,}".format,
    }
    environment.globals |= {
        "findings": findings,
        "scores": findings.scores,
        "words": words,
        "answers": answers,
        "charts": charts,
        "METRICS": METRICS,
        "MEASURES": MEASURES,
        "TOPICS": TOPICS,
    }
    return environment.get_template("page.html").render()
