"""Tilts of a number's odds, up or down, that depend on one or two earlier answers."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from raysynth.encoding.encoder import Encoder
from raysynth.generators.features import Columns, coarse_classes, normal_scores

Margin = tuple[int, ...]  # earlier variables, whose classes form groups of rows

PREFIX = "tilt."
CLASSES = {1: 24, 2: 6}  # for each variable of a margin, by the margin's number of variables


class Tilts:
    def __init__(self, encoders: list[Encoder], stored: Mapping[str, np.ndarray]) -> None:
        self.encoders = encoders
        # By variable and margin: each group's tilt, in log odds for a unit of normal score.
        self.found: list[dict[Margin, np.ndarray]] = [{} for _ in encoders]
        for name, steps in stored.items():
            variable, *margin = map(int, name.removeprefix(PREFIX).split("."))
            self.found[variable][tuple(margin)] = steps

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            PREFIX + ".".join(map(str, (variable, *margin))): steps
            for variable, found in enumerate(self.found)
            for margin, steps in found.items()
        }

    def apply_(self, odds: np.ndarray, variable: int, states: Columns, rows: np.ndarray) -> None:
        """The odds of labels and of zero stay as they are."""
        if found := sorted(self.found[variable].items()):
            steps = np.sum([one[self.groups(margin, states)] for margin, one in found], axis=0)
            scores = normal_scores(self.encoders[variable]).astype(np.float32)
            amounts = (scores != 0).astype(np.float32)
            factors = np.exp(np.multiply.outer(scores, steps[rows]))
            before = amounts @ odds
            odds *= factors
            scale = before / np.maximum(amounts @ odds, np.float32(1e-37))
            np.multiply(odds, scale, out=odds, where=(scores != 0)[:, None])

    def groups(self, margin: Margin, states: Columns) -> np.ndarray:
        classes, most = self._classes[len(margin)], CLASSES[len(margin)]
        groups = classes[margin[0]].take(states[margin[0]])
        for other in margin[1:]:
            groups = groups * most + classes[other].take(states[other])
        return groups

    @cached_property
    def _classes(self) -> dict[int, list[np.ndarray]]:
        return {
            count: [coarse_classes(one, np.array(one.shares), most) for one in self.encoders]
            for count, most in CLASSES.items()
        }
