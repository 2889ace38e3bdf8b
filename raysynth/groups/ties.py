"""Which variables tie members to each other, and which household variables follow from totals."""

from collections.abc import Iterable, Mapping

import numpy as np

from raysynth.survey.members import positions
from raysynth.survey.variable import MISSING, NUMBER, Variable, ranks_of

CLASSES = 12
MOST_PAIRS = 8_000
CANDIDATES = 40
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
            ranks = ranks_of(variable.numbers[amounts]) / (amounts.sum() + 1)
            classes[amounts] = CLASSES + 1 + (ranks * (CLASSES - 2)).astype(int)
    return classes


def find_carried(
    variables: Mapping[str, Variable],
    shared: Iterable[Variable],
    sizes: np.ndarray,
    always: Iterable[str],
) -> list[str]:
    """The variables that later members should see: those on which members are most alike.

    A *tie* is the mutual information between the answers of a member and of the next one. It is
    scored by its smallest value conditional on one `shared` or already carried variable.
    """
    places = positions(sizes)
    groups = [np.flatnonzero(rows) for rows in (places == 2, places > 2) if rows.any()]
    groups = [rows[:: 1 + len(rows) // MOST_PAIRS] for rows in groups]
    classes = {
        name: classes_of(one) for name, one in variables.items() if len(one.labels) <= MOST_LABELS
    }

    def tie(name: str, known: np.ndarray) -> float:
        own = classes[name]
        return sum(_information(own[rows - 1], own[rows], known[rows]) for rows in groups)

    ties = {name: tie(name, np.zeros(len(places), dtype=int)) for name in classes}
    ties = {name: ties[name] for name in sorted(ties, key=lambda n: -ties[n])[:CANDIDATES]}

    def allow_for(known: np.ndarray) -> None:
        ties.update({name: min(left, tie(name, known)) for name, left in ties.items()})

    for variable in shared:
        allow_for(classes_of(variable))
    carried: list[str] = []
    waiting = [name for name in always if name in classes]
    while waiting or (len(carried) < MOST_CARRIED and max(ties.values(), default=0) > LEAST_TIE):
        carried.append(name := waiting.pop(0) if waiting else max(ties, key=ties.__getitem__))
        ties.pop(name, None)
        for known in (classes[name], np.roll(classes[name], 1)):  # the member's own, and the last's
            allow_for(known)
    return [name for name in variables if name in carried]


def follows_from(variable: Variable, total: np.ndarray) -> bool:
    """Whether the variable tells how large the total is, as a decile does, or whether it is 0."""
    classes, amounts = classes_of(variable), np.nan_to_num(total)
    answered = variable.codes_in((MISSING,), 1) != 0
    held = answered & (amounts != 0)
    sizes = _explained(classes[held], ranks_of(amounts[held]))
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


def _information(first: np.ndarray, second: np.ndarray, known: np.ndarray) -> float:
    """Mutual information, given `known`."""
    width = 2 * CLASSES
    one, other = known * width + first, known * width + second
    return _entropy(one) + _entropy(other) - _entropy(one * width + second) - _entropy(known)
