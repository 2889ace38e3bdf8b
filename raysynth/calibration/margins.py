"""The weighted margins that draws are raked to."""

from dataclasses import dataclass, field, replace

import numpy as np

from raysynth.calibration.raking import rake

CROWD = 300  # rows; raking fewer would force the margins on them


@dataclass(frozen=True)
class Margins:
    """Position 0 stands for all persons, 1 for households and their heads, and so on."""

    shares: np.ndarray  # positions by all states; NaN where rare
    starts: np.ndarray
    calibrate: bool
    # What raking found last. Rows of one region must not meet the whole population's margins,
    # but take its factors.
    factors: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)
    frozen: bool = False

    def of(self, position: int, variable: int) -> np.ndarray:
        return self.shares[position, self.starts[variable] : self.starts[variable + 1]]

    def for_regions(self) -> "Margins":
        return replace(self, frozen=True)

    def apply_(
        self,
        position: int,
        variable: int,
        odds: np.ndarray,
        weights: np.ndarray,
        settled: np.ndarray,
    ) -> None:
        if self.frozen:
            odds *= self.factors.get((position, variable), np.ones(1, np.float32))[:, None]
            return
        crowded = (
            weights.any() and weights.sum() + settled.sum() >= CROWD * weights[weights > 0].mean()
        )
        if self.calibrate and position < len(self.shares) and crowded:
            shares = self.of(position, variable)
            self.factors[position, variable] = rake(odds, weights, settled, shares)
