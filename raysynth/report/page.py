"""The report as one HTML page, without scripts or requests."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysynth.disclosure import gate
from raysynth.io.table import listed
from raysynth.metrics.catalogue import MEASURES, METRICS
from raysynth.metrics.findings import Findings
from raysynth.report import answers, charts, wording

TOPICS = {
    "distribution": "Distribution",
    "geometry": "Distances between the files",
    "plausibility": "Plausibility",
    "use": "Use",
    "exposure": "Exposure",
    "households": "Households",
}


def environment() -> Environment:
    """The templates, with the filters and names that every page shares."""
    templates = Environment(
        loader=PackageLoader("raysynth.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=wording.number, percent=wording.percent, listed=listed)
    templates.filters["whole"] = "{:,}".format
    templates.globals.update(answers=answers, charts=charts, METRICS=METRICS, MEASURES=MEASURES)
    return templates


def render(findings: Findings, words: wording.Wording) -> str:
    templates = environment()
    # Globals, because imported macros do not see the arguments of `render`.
    templates.globals |= {"findings": findings, "scores": findings.scores, "words": words}
    return templates.get_template("page.html").render(TOPICS=TOPICS, gate=gate)
