"""What the scores say, in plain words."""

from raysynth.metrics.findings import Findings


def summarise(findings: Findings) -> str:
    return "\n".join(f"{check.status}: {check.sentence}" for check in findings.checks)
