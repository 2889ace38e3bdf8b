"""Which variables tie members to each other, and which household variables follow from totals."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.stats import rankdata

from raysynth.survey.members import positions
from raysynth.survey.variable import MISSING, NUMBER, Variable

CLASSES = 12
MOST_PAIRS = 20_000
MOST_LABELS = 40  # of a variable that is carried from member to member
MOST_CARRIED = 8
LEAST_TIE = 0.01  # nats
FOLLOWING = 0.6  # of a total's variance in rank, that a variable must explain to follow from it


def classes_of(variable: Variable) -> np.ndarray:
    """Fewer than 2 * CLASSES: the commonest labels, zero, and quantiles of the other numbers."""
    labelled = variable.codes != NUMBER
    counts = np.bincount(variable.codes[labelled], minlength=len(variable.labels) + 1)
    classes = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), CLASSES - 1)[
        variable.codes
    ]
    if variable.numbers is not None:
        classes[variable.numbers == 0] = CLASSES
        if (amounts := ~labelled & (variable.numbers != 0)).any():
            ranks = rankdata(variable.numbers[amounts]) / (amounts.sum() + 1)
            classes[amounts] = CLASSES + 1 + (ranks * (CLASSES - 2)).astype(int)
    return classes


def find_carried(
    variables: Mapping[str, Variable], sizes: np.ndarray, always: Iterable[str]
) -> list[str]:
    """The variables on which members resemble each other most, without those that repeat others."""
    places = positions(sizes)
    seconds, later = (np.flatnonzero(rows)[:MOST_PAIRS] for rows in (places == 2, places > 2))
    classes = {
        name: classes_of(one) for name, one in variables.items() if len(one.labels) <= MOST_LABELS
    }
    ties = {
        name: sum(_information(one[rows - 1], one[rows]) for rows in (seconds, later) if len(rows))
        for name, one in classes.items()
    }
    few = {name: one[:MOST_PAIRS] for name, one in classes.items()}
    novelty, waiting = dict.fromkeys(classes, 1.0), [name for name in always if name in classes]
    carried: list[str] = []
    while len(carried) < MOST_CARRIED and novelty:
        name = waiting[0] if waiting else max(novelty, key=lambda n: ties[n] * novelty[n] ** 2)
        if not waiting and ties[name] * novelty[name] ** 2 < LEAST_TIE:
            break
        carried.append(name)
        del novelty[name], waiting[:1]
        for other in novelty:
            known = _information(few[name], few[other]) / (_entropy(few[other]) + 1e-9)
            novelty[other] *= 1 - min(1.0, max(0.0, known))
    return [name for name in variables if name in carried]


def follows_from(variable: Variable, total: np.ndarray) -> bool:
    """Whether it tells how large the total is, as a decile does, or whether there is one."""
    classes, amounts = classes_of(variable), np.nan_to_num(total)
    answered = variable.codes_in((MISSING,), 1) != 0
    held = answered & (amounts != 0)
    sizes = _explained(classes[held], rankdata(amounts[held]))
    return max(sizes, _explained(classes[answered], (amounts[answered] == 0) * 1.0)) >= FOLLOWING


def _explained(classes: np.ndarray, values: np.ndarray) -> float:
    if len(values) < 10 * CLASSES or not values.var():
        return 0.0
    means = np.bincount(classes, values) / np.maximum(1, np.bincount(classes))
    return float(means[classes].var() / values.var())


def _entropy(classes: np.ndarray) -> float:
    """With Miller and Madow's correction, so that unrelated variables share about nothing."""
    counts = np.bincount(classes)
    shares = counts[counts > 0] / len(classes)
    return float(-shares @ np.log(shares) + (len(shares) - 1) / (2 * len(classes)))


def _information(first: np.ndarray, second: np.ndarray) -> float:
    return _entropy(first) + _entropy(second) - _entropy(first * 2 * CLASSES + second)
