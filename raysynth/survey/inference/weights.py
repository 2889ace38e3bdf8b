"""Further weights and replicate weights, known by how they follow the main weight."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from raysynth.survey.inference import hints
from raysynth.survey.inference.profile import Profile, Verdict

SAMPLE_ROWS = 5_000
MIN_REPLICATES = 8
MIN_ROWS = 20  # to trust a correlation
MAX_NEGATIVE = 5  # codes such as -9 in a further weight; replicates may have any negative values


def find_weights(profiles: Iterable[Profile], weights: np.ndarray) -> dict[str, Verdict]:
    rows = np.arange(0, len(weights), max(1, len(weights) // SAMPLE_ROWS))
    main = weights[rows]
    verdicts: dict[str, Verdict] = {}
    series = defaultdict(list)
    for profile in profiles:
        cells = profile.cells
        if profile.distinct < 2 or not profile.holds_numbers:
            continue
        values = np.nan_to_num(cells.numbers[cells.codes[rows]])
        series[re.sub(r"\d+", "", profile.name)].append((profile, values))
        if (cells.numbers < 0).sum() <= MAX_NEGATIVE and _is_further(profile, values, main):
            verdicts[profile.name] = "further_weight", "rises and falls with the main weight"
    distances = {}
    for stem, members in series.items():
        if len(members) >= MIN_REPLICATES:
            mean = np.mean([values for _, values in members], axis=0)
            if members[0][0].hints(hints.REPLICATE) or _is_further(members[0][0], mean, main):
                distances[stem] = float(np.median(np.abs(mean / main - 1)))
    for stem, distance in distances.items():
        verdict: Verdict = "replicate_weight", "one of a numbered series around the main weight"
        if distance > min(0.25, *distances.values()):
            verdict = "drop", "one of a numbered series of replicates, not of the main weight"
        verdicts |= dict.fromkeys((profile.name for profile, _ in series[stem]), verdict)
    return verdicts


def _is_further(profile: Profile, values: np.ndarray, main: np.ndarray) -> bool:
    """A name is not enough, as a person has a weight too."""
    held = values > 0
    if held.sum() < MIN_ROWS:
        return False
    own, of_main = np.log(values[held]), np.log(main[held])
    named = profile.hints(hints.WEIGHT)
    if np.ptp(own) < 1e-9 or np.ptp(of_main) < 1e-9:
        return named and abs(values.sum() / main.sum() - 1) < 0.02
    correlation = np.corrcoef(own, of_main)[0, 1]
    if named:
        return bool(correlation > max(0.3, 4 / np.sqrt(held.sum())))
    # The code of a region that fixes the weight follows it too, but has few values.
    apart = abs(np.log(values.sum() / main.sum()))
    alike = (correlation > 0.7 and apart < 0.15) or (correlation > 0.85 and apart < 0.7)
    proportional = np.std(own - of_main) < 0.1 * np.std(of_main)
    return bool(profile.distinct > MIN_ROWS and (proportional or alike))
