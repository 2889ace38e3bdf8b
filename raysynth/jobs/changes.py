"""How a wave differs from an earlier one, of which only the fitted model's margins are left."""

from dataclasses import dataclass

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.encoding.encoder import UNKNOWN, Encoder
from raysynth.generators.features import coarse_classes
from raysynth.io.table import listed
from raysynth.model.model import Model
from raysynth.survey.survey import Survey
from raysynth.survey.variable import MISSING, Variable
from raysynth.survey.variance import share_variances

NEW_CODE = 3  # times the rarity threshold; a code of fewer households may have been rare before
CLASSES = 12  # into which a number is grouped; more would see finer drift, but also more noise
NOISE_FACTOR, LEAST_DRIFT = 2.5, 0.02  # lower values report more drift, and more false alarms
RECODED = 0.5  # a variable that drifts further tells the waves apart, as a month does


@dataclass(frozen=True)
class WaveChanges:
    new: list[str]
    lost: list[str]
    retyped: list[str]
    emptied: list[str]  # now blank throughout
    fixed: list[str]  # now with one answer throughout
    new_codes: dict[str, list[str]]
    drift: dict[str, float]  # total variation, where it is beyond noise; the largest first
    comparable: list[str]  # the variables that both have, and that vary in both

    @classmethod
    def of(cls, earlier: Model, survey: Survey) -> "WaveChanges":
        now, before = survey.schema.columns, earlier.schema.columns
        both = [name for name in survey.answers if name in earlier.variables]
        encoders = {name: earlier.graph[name].encoder for name in both}
        varied = [name for name in both if encoders[name].size > 1]
        still = [name for name in varied if not np.ptp(survey.variables[name].answer_ids())]
        emptied = [name for name in still if survey.variables[name].codes_in((MISSING,), 1)[0] == 0]
        retyped = [
            n for n in now if n in before and now[n].kind != before[n].kind and n not in still
        ]
        kept = [name for name in both if name not in (*retyped, *still)]
        policy = Policy(NEW_CODE * earlier.settings.min_households)
        codes = {name: _new_codes(survey, name, encoders[name], policy) for name in kept}
        comparable = [name for name in kept if name in varied]
        drift = {name: _drift(survey, name, encoders[name], codes[name]) for name in comparable}
        return cls(
            [name for name in now if name not in before],
            [name for name in before if name not in now],
            [f"{name} ({before[name].kind} to {now[name].kind})" for name in retyped],
            emptied,
            [name for name in still if name not in emptied],
            {name: found for name, found in codes.items() if found},
            {name: drift[name] for name in sorted(drift, key=lambda n: -drift[n]) if drift[name]},
            comparable,
        )

    @property
    def judged(self) -> list[str]:
        """The variables on which a contest is fair. On the others, any new model would win."""
        return [name for name in self.comparable if self.drift.get(name, 0) <= RECODED]

    def lines(self, most: int = 8) -> list[str]:
        lists = {
            "New variables": self.new,
            "Lost variables": self.lost,
            "Retyped variables": self.retyped,
            "Emptied variables": self.emptied,
            "Variables that no longer vary": self.fixed,
            "New codes": [f"{n} ({listed(codes, most)})" for n, codes in self.new_codes.items()],
            f"Drift beyond noise in {len(self.drift)} of {len(self.comparable)} variables": [
                f"{name} {share:.1%}" for name, share in self.drift.items()
            ],
        }
        lines = [f"{what}: {listed(names, most)}." for what, names in lists.items() if names]
        return lines or ["Nothing has changed beyond sampling noise."]


def _new_codes(survey: Survey, name: str, encoder: Encoder, policy: Policy) -> list[str]:
    common = survey.variables[name].common_labels(survey.households, policy)
    return [label or "blank" for label in common if label not in encoder.labels]


def _drift(survey: Survey, name: str, encoder: Encoder, new_codes: list[str]) -> float:
    """Total variation between the waves; 0 where sampling alone could explain it."""
    variable: Variable = survey.variables[name]
    shares, states = np.array(encoder.shares), encoder.encode(variable)
    classes = coarse_classes(encoder, shares, CLASSES) if encoder.bins else np.arange(encoder.size)
    is_new = np.isin([label or "blank" for label in variable.labels], new_codes)
    counted = (states != UNKNOWN) | np.append(is_new, True)[variable.codes]
    cells = np.append(classes, classes.max() + 1)[states[counted]]
    weights, size = survey.weights[counted] / survey.weights[counted].sum(), classes.max() + 2
    now, before = np.bincount(cells, weights, size), np.bincount(classes, shares, size)
    drift = float(np.abs(now - before).sum() / 2)
    # Each wave is taken to have this one's variance v, so a share's mean gap is sqrt(4 v / pi).
    variances = share_variances(cells, survey.households[counted], weights, size)
    noise = np.sqrt(4 * variances / np.pi).sum() / 2
    return round(drift, 3) if drift > max(NOISE_FACTOR * noise, LEAST_DRIFT) else 0.0
