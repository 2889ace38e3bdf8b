"""The report as one HTML page."""

from html import escape

from raysynth.metrics.findings import Findings
from raysynth.survey.schema import Schema


def render(findings: Findings, schema: Schema) -> str:
    lines = "\n".join(f"{name}: {score}" for name, score in findings.scores.items())
    return f"<!doctype html><meta charset=utf-8><title>Evaluation</title><pre>{escape(lines)}</pre>"
