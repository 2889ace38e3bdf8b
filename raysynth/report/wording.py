"""Numbers, answers and analyses as a reader would write them."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from raysynth.io.table import listed
from raysynth.metrics.utility.estimates import EstimateLine
from raysynth.schema import Schema
from raysynth.survey.variable import MISSING

NO_VALUE = "\N{EN DASH}"
TITLES = {"mean": "Mean", "total": "Total", "share": "Shares"}
TITLES |= {"linear": "Linear regression", "logistic": "Logistic regression"}


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return NO_VALUE
    if abs(value) < 1e-12:
        return "0"
    digits += 0.9 < abs(value) < 1  # similarities differ in their last places
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.1e}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def percent(share: float | None) -> str:
    if share is None:
        return NO_VALUE
    decimals = 0 if abs(share) < 1e-12 else 2 if abs(share) < 0.00095 else 1
    return f"{round(100 * share, decimals) + 0.0:.{decimals}f}%"


@dataclass(frozen=True)
class Wording:
    """Uses the survey's own labels, where its file had them."""

    schema: Schema

    def label(self, variable: str) -> str:
        return self.schema.columns[variable].label

    def amount(self, variable: str, value: float) -> str:
        if self.schema.columns[variable].kind == "date":
            return str((datetime(1970, 1, 1) + timedelta(value)).date())
        return f"{value:,.12g}" if abs(value) >= 10_000 else f"{value + 0.0:.12g}"

    def answer(self, answer: dict[str, Any]) -> str:
        name = answer["variable"]
        if "label" in answer:
            code = answer["label"]
            meaning = self.schema.columns[name].value_labels.get(code)
            return "(blank)" if code == MISSING else f"{code} {meaning}" if meaning else code
        low, high = answer["from"], answer["below"]
        start = self._edge(name, low, "", "over ")
        end = self._edge(name, high, "under ", "")
        if start and end:
            return start if start == end else f"{start} to {end}"
        if start:
            return start if start.startswith("over") else f"{start} or more"
        return end if end.startswith("under") else f"{end} or less" if end else "any number"

    def _edge(self, variable: str, edge: float | None, at: str, past: str) -> str:
        """A bin of one value ends at the next float: 40.00000000000001 reads as past 40."""
        if edge is None:
            return ""
        before = math.nextafter(edge, -math.inf)
        if len(repr(before)) < len(repr(edge)) - 2 and edge:
            return past + self.amount(variable, before)
        return at + self.amount(variable, edge)

    def statement(self, answer: dict[str, Any]) -> str:
        """An answer with its variable; a variable alone where it enters a model as a number."""
        return answer["variable"] + (f": {self.answer(answer)}" if len(answer) > 1 else "")

    def analysis(self, analysis: dict[str, Any]) -> str:
        subject, percentile = analysis["variable"], 100 * analysis["quantile"]
        if analysis["value"] is not None:
            subject += f" = {analysis['value']}"
        quantile = "Median" if percentile == 50 else f"Percentile {percentile:g}"
        title = f"{TITLES.get(analysis['kind'], quantile)} of {subject}"
        where = analysis["where"].items()
        kept = [f"{name} is {' or '.join(map(str, one))}" for name, one in where]
        clauses = {"on": analysis["predictors"], "by": analysis["by"], "where": kept}
        for word, names in clauses.items():
            title += f" {word} {listed(list(names), 99)}" if names else ""
        return title

    def line(self, analysis: dict[str, Any], line: EstimateLine) -> str:
        parts = [self.statement(answer) for answer in (*line["domain"], line["term"]) if answer]
        if analysis["predictors"] and not line["term"]:
            parts.append("intercept")
        return "; ".join(parts) or "all"

    def estimate(self, analysis: dict[str, Any], value: float | None) -> str:
        name, kind = analysis["variable"], analysis["kind"]
        is_date = self.schema.columns[name].kind == "date" and kind in ("mean", "quantile")
        if value is not None and is_date:
            return self.amount(name, value)
        return percent(value) if kind == "share" else number(value, 4)
