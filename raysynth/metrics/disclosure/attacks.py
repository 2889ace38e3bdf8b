"""Membership and attribute inference, on training rows and on controls from the holdout."""

import numpy as np
from sklearn.metrics import roc_auc_score

from raysynth.metrics.core.base import Case, Measure, Metric, NotApplicableError, Result
from raysynth.metrics.core.default_keys import keys_and_targets
from raysynth.metrics.core.points import Points, distance_blocks
from raysynth.metrics.core.rows import CodedRows
from raysynth.survey.variance import Z, share_interval

VICTIMS = 3_000  # members, and as many controls; more narrow the intervals but take longer
FALSE_ALARMS = 0.1  # the share of controls that the membership attack lets itself accuse
MIN_CONTROL_HOUSEHOLDS = 10  # five for each half of the yardstick
Columns = list[int]


def risk(hits: np.ndarray, victims: CodedRows, members: int) -> tuple[float, float] | None:
    """(Success on members - on controls) / (1 - on controls), and its delta-method error."""
    sides = [(hits[part], victims.households[part]) for part in np.s_[:members, members:]]
    (ours, theirs) = (float(side.mean()) for side, _ in sides)
    if theirs > 1 - 1e-9:
        return None
    errors = [np.ptp(share_interval(*side)) / (2 * Z) for side in sides]
    left = (1 - ours) / (1 - theirs)
    return 1 - left, float(np.hypot(errors[0], left * errors[1]) / (1 - theirs))


def _guesses(
    victims: CodedRows, released: CodedRows, keys: Columns, targets: Columns
) -> np.ndarray:
    """Each victim's chance that a released row closest on the keys has their targets."""
    hits = np.empty((len(targets), len(victims)))
    blocks = distance_blocks(Points.ranked(victims, keys), Points.ranked(released, keys))
    for rows, block in blocks:
        tied = np.flatnonzero(block == block.min(axis=1, keepdims=True))
        victim, closest = np.divmod(tied, len(released))
        weights = released.weights[closest]
        for index, target in enumerate(targets):
            right = victims.levels[target, rows][victim] == released.levels[target, closest]
            hits[index, rows] = np.bincount(victim, weights * right) / np.bincount(victim, weights)
    return hits


def _attack(members: CodedRows, controls: CodedRows, released: CodedRows, case: Case) -> Result:
    victims, count = members.joined(controls), len(members)
    blocks = distance_blocks(Points.ranked(victims), Points.ranked(released))
    squares = np.concatenate([block.min(axis=1) for _, block in blocks])
    limit = np.quantile(squares[count:], FALSE_ALARMS, method="inverted_cdf")
    successes = {"membership_risk": (squares < limit) | (squares == 0)}
    keys, targets = keys_and_targets(case)
    if keys and targets:
        successes["attribute_risk"] = _guesses(victims, released, keys, targets).mean(axis=0)

    result = Result(
        {"membership_auc": roc_auc_score(np.arange(len(victims)) < count, -squares)},
        reason="it has no keys or targets, or succeeds on every control",
    )
    for name, hits in successes.items():
        if found := risk(hits, victims, count):
            value, error = found
            result.values[name] = value
            result.intervals[name] = value - Z * error, min(1.0, value + Z * error)
            result.details[name] = {"members": hits[:count].mean(), "controls": hits[count:].mean()}
    return result


def _compute(case: Case) -> Result:
    holdout, rng = case.holdout, case.rng
    if holdout.household_count < MIN_CONTROL_HOUSEHOLDS:
        raise NotApplicableError(f"needs {MIN_CONTROL_HOUSEHOLDS} holdout households")
    members = case.real.thinned(VICTIMS, rng)
    result = _attack(members, holdout.thinned(VICTIMS, rng), case.synthetic, case)
    controls, strangers = holdout.halves(rng)
    strangers = strangers.thinned(len(case.synthetic), rng)
    result.yardsticks = _attack(members, controls.thinned(VICTIMS, rng), strangers, case).values
    return result


METRIC = Metric(
    "Attacks",
    "exposure",
    f"Up to {VICTIMS:,} training rows and as many holdout rows are attacked with the whole "
    "synthetic file. Membership: a person is accused if a synthetic row is closer to them than "
    "it is to nine controls in ten. Attribute: the targets are read off the rows closest on the "
    "keys. Risk is (success on members - success on controls) / (1 - success on controls). For "
    "the yardstick, half of the holdout is released instead.",
    _compute,
    {
        "membership_risk": Measure("Membership inference risk", percent=True),
        "membership_auc": Measure("Membership inference AUC", 0.5),
        "attribute_risk": Measure("Attribute inference risk", percent=True),
    },
    against="own",
    counts_rows=True,
)
