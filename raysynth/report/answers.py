"""The four questions of a release decision, answered in plain words."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from raysynth.disclosure import gate
from raysynth.io.table import listed
from raysynth.metrics.catalogue import MEASURES, METRICS
from raysynth.metrics.fidelity.variables import VariableFit
from raysynth.metrics.findings import Findings
from raysynth.report.wording import Wording, percent

Tone = Literal["good", "mixed", "bad", "unknown"]


@dataclass(frozen=True)
class Answer:
    question: str
    tone: Tone
    headline: str
    evidence: list[str]


def decision(findings: Findings) -> tuple[Tone, str]:
    statuses = [check.status for check in findings.checks]
    missed, unchecked = statuses.count("missed"), statuses.count("not checked")
    rest = f"; {unchecked} could not be checked." if unchecked else "."
    if missed:
        return "bad", f"The file misses {missed} of {len(statuses)} thresholds{rest}"
    # The default ones say nothing of quality, so meeting them earns no colour.
    only_defaults = {check.score for check in findings.checks} == gate.LIMITS.keys()
    tone: Tone = "unknown" if unchecked or only_defaults else "good"
    kind = "thresholds on copying" if only_defaults else "thresholds"
    return tone, f"The file meets {statuses.count('met')} of {len(statuses)} {kind}{rest}"


def variables_by_surprise(findings: Findings) -> list[VariableFit]:
    variables = findings.metrics["variables"].details.get("variables", [])
    return sorted(variables, key=lambda one: (-one["surprise"], -one["tvd"]))


def is_off(variable: VariableFit) -> bool:
    return variable["surprise"] > gate.SURPRISING and variable["tvd"] > gate.NOTICEABLE


def pair_errors(findings: Findings) -> tuple[np.ndarray, np.ndarray] | None:
    """Each two-way table's error in the synthetic file, and in real rows of the same number."""
    tables = findings.metrics["tables"]
    if "pair_errors" not in tables.yardstick_details:
        return None
    ours, real = tables.matched_details["pair_errors"], tables.yardstick_details["pair_errors"]
    return np.array(ours), np.array(real)


def worst_pairs(findings: Findings, most: int) -> list[dict[str, Any]]:
    if (errors := pair_errors(findings)) is None:
        return []
    ours, real = errors
    excess = np.triu(ours - real, 1)
    order = np.unravel_index(np.argsort(-excess, axis=None, stable=True)[:most], excess.shape)
    return [
        {"names": [findings.variables[i] for i in pair], "error": ours[pair], "real": real[pair]}
        for pair in zip(*order, strict=True)
        if excess[pair] > 0
    ]


def population(findings: Findings) -> Answer:
    question, scores = "Does it match the population?", findings.scores
    ways = min(3, len(findings.variables))
    table, auc = scores[f"tvd_{ways}"], scores["auc"].value
    if table.matched is None or table.yardstick is None:
        reason = table.reason or findings.metrics["tables"].yardstick_reason
        return Answer(question, "unknown", "Not checked.", [f"Tables: {reason}."])
    evidence = [
        f"In an average {ways}-way table, {percent(table.matched)} of people are in the wrong "
        f"cell; for as many real rows it is {percent(table.yardstick)}."
    ]
    variables = variables_by_surprise(findings)
    off = [one["variable"] for one in variables if is_off(one)]
    if off:
        evidence.append(f"Off by more than sampling explains: {listed(off, 3)}.")
    elif variables:
        evidence.append("No single variable is off by more than sampling explains.")
    if auc is not None:
        told = f"A classifier tells it from real rows with AUC {auc:.2f}"
        evidence.append(f"{told}; 0.50 is guessing.")
    if (
        table.matched > gate.FAR_RATIO * table.yardstick + gate.NOTICEABLE
        or (auc or 0) > gate.FAR_AUC
    ):
        return Answer(question, "bad", "No, it is clearly unlike real rows.", evidence)
    if off or table.matched > gate.CLOSE_RATIO * table.yardstick or (auc or 0) > gate.CLOSE_AUC:
        return Answer(question, "mixed", "In part: some differences show.", evidence)
    return Answer(question, "good", "About as well as real rows do.", evidence)


def plausibility(findings: Findings) -> Answer:
    question, score = "Are the people plausible?", findings.scores["impossible_share"]
    if score.value is None or score.yardstick is None:
        return Answer(question, "unknown", "Not checked.", [f"Impossible pairs: {score.reason}."])
    unseen = findings.scores["ssciot"]
    evidence = [
        f"{percent(score.value)} of them give two common answers that no respondent gave "
        f"together. Set against other households, {percent(score.yardstick)} of real people do.",
        f"Counting rare answers too (SSCIOT), it is {percent(unseen.value)} against "
        f"{percent(unseen.yardstick)}.",
    ]
    excess, homes = score.value - score.yardstick, findings.scores["impossible_household_share"]
    if homes.value is not None and homes.yardstick is not None:
        of_homes = homes.value - homes.yardstick
        evidence.insert(
            0 if of_homes > max(excess, gate.FEW_IMPOSSIBLE) else len(evidence),
            f"{percent(homes.value)} of the households break a pattern, such as one head or a "
            f"true total; so do {percent(homes.yardstick)} of real ones.",
        )
        excess = max(excess, of_homes)
    if excess > gate.MANY_IMPOSSIBLE:
        return Answer(question, "bad", "No, many are impossible.", evidence)
    if excess > gate.FEW_IMPOSSIBLE:
        return Answer(question, "mixed", "Most are, but not all.", evidence)
    return Answer(question, "good", "Yes, as far as pairs of answers show.", evidence)


def exposure(findings: Findings) -> Answer:
    question, scores = "Is anyone exposed?", findings.scores
    whole, near, nearer = scores["copy_share"], scores["near_copy_share"], scores["nearer_share"]
    evidence = []
    if whole.value is not None:
        evidence.append(
            f"{percent(whole.value)} of rows equal a respondent's and {percent(near.value)} are "
            f"within one answer; between real households it is {percent(whole.yardstick)} and "
            f"{percent(near.yardstick)}."
        )
    shadow = scores["shadow_share"]
    if shadow.value is not None:
        evidence.append(
            f"{percent(shadow.value)} are twice as near to one household as to any other, as a "
            f"disguised copy is; so are {percent(shadow.yardstick)} of real people."
        )
    if nearer.value is not None:
        evidence.append(
            f"{percent(nearer.value)} are nearer to a training row than to an unseen one; "
            "50% is chance."
        )
    lows = {
        name: (scores[name].interval or (scores[name].value or 0,))[0] for name in gate.WARNINGS
    }
    signs = [name for name, limit in gate.WARNINGS.items() if lows[name] > limit]
    signs += ["copy_share"] if findings.metrics["copies"].details.get("noticed") else []
    if signs:
        shown = (f"{MEASURES[name].title}: {percent(scores[name].value)}." for name in signs)
        evidence.insert(0, " ".join(shown))
    unmade = [MEASURES[name].title.lower() for name in gate.WARNINGS if scores[name].value is None]
    if unmade:
        why = "" if "holdout" in findings.files else " without a holdout"
        evidence.append(f"Could not be checked{why}: {listed(unmade)}.")

    values = {name: scores[name].value for name in gate.LIMITS}
    if any((values[name] or 0) > limit for name, limit in gate.LIMITS.items()):
        return Answer(question, "bad", "Yes, it copies or nearly copies respondents.", evidence)
    if signs:
        return Answer(question, "mixed", "There are signs that it remembers people.", evidence)
    if whole.value is None:
        return Answer(question, "unknown", "Not checked.", evidence)
    if (whole.yardstick or 0) > gate.COMMON_MATCHES:
        headline = "Real rows match too often to tell copies from chance."
        return Answer(question, "unknown", headline, evidence)
    if unmade:
        return Answer(question, "unknown", "No copies beyond chance; checks remain.", evidence)
    return Answer(question, "good", "No check raised an alarm.", evidence)


def worst(findings: Findings, wording: Wording) -> list[str]:
    """The plainest fault of each kind, the gravest kind first."""
    faults = [check.sentence for check in findings.checks if check.status == "missed"]
    for name, outcome in findings.metrics.items():
        if reasons := [one.reason for one in outcome.scores.values() if one.status == "failed"]:
            faults.append(f"{METRICS[name].title} failed: {reasons[0]}.")
    for variable in filter(is_off, variables_by_surprise(findings)[:2]):
        lost = f", and the answers of {percent(variable['lost'])} never occur"
        faults.append(
            f"{variable['variable']}: {percent(variable['tvd'])} of people would have to change "
            f"their answer to match the survey{lost if variable['lost'] > gate.NOTICEABLE else ''}."
        )
    for cell in findings.metrics["impossible"].details.get("commonest", [])[:1]:
        both = " together with ".join(f"“{wording.statement(one)}”" for one in cell["answers"])
        faults.append(f"{percent(cell['share'])} of people give {both}, which no respondent does.")
    for pair in worst_pairs(findings, 1):
        if pair["error"] > gate.FAR_RATIO * pair["real"] + gate.NOTICEABLE:
            faults.append(
                f"The table of {' by '.join(pair['names'])} has {percent(pair['error'])} of people "
                f"in the wrong cell; for real rows it is {percent(pair['real'])}."
            )
    if (findings.scores["auc"].value or 0) > gate.CLOSE_AUC:
        giveaways = findings.metrics["classifier"].details["giveaways"][:3]
        names = [one["variable"] for one in giveaways if one["loss"] > giveaways[0]["loss"] / 10]
        faults += [f"What gives the file away to a classifier: {listed(names)}."] if names else []
    return faults + _worst_estimate(findings, wording)


def _worst_estimate(findings: Findings, wording: Wording) -> list[str]:
    apart = [
        (line["overlap"], one["analysis"], line)
        for one in findings.metrics["estimates"].details.get("analyses", [])
        for line in one["lines"]
        if (line["overlap"] or 0) < 0
    ]
    if not apart:
        return []
    _, analysis, line = min(apart, key=lambda found: found[0])
    ours, real = (wording.estimate(analysis, line[side][1]) for side in ("synthetic", "real"))
    place = f" ({wording.line(analysis, line)})" if line["domain"] or line["term"] else ""
    return [f"{wording.analysis(analysis)}{place}: {ours}, against {real} in the survey."]


def answers(findings: Findings) -> list[Answer]:
    return [population(findings), plausibility(findings), exposure(findings)]


def summarise(findings: Findings, wording: Wording) -> str:
    lines = [f"{one.question} {one.headline} {one.evidence[0]}" for one in answers(findings)]
    unmet = [check.sentence for check in findings.checks if check.status != "met"]
    faults = [fault for fault in worst(findings, wording) if fault not in unmet]
    lines += [f"What is worst? {fault}" for fault in faults[:1]]
    lines += [decision(findings)[1], *(f"  {one}" for one in unmet)]
    return "\n".join([*findings.notes, *lines])


def worst_member_pairs(findings: Findings, count: int) -> list[tuple[str, float, float]]:
    """Variables, each with its error among pairs of members and that of real households."""
    found = findings.metrics["household_tables"]
    ours, real = (one.get("pairs", {}) for one in (found.matched_details, found.yardstick_details))
    names = sorted(ours.keys() & real.keys(), key=lambda name: (real[name] - ours[name], name))
    return [(name, ours[name], real[name]) for name in names[:count]]
