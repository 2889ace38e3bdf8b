"""The geometry of the report's figures. The templates draw it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 440, 12, 210  # of the plotting area, in a box of 460 by 252
SHADES = (0.005, 0.01, 0.02, 0.05, 0.1)  # where the pair map's colours change


@dataclass(frozen=True)
class Axis:
    ticks: list[float]  # the first and last are its ends
    start: float
    end: float
    logarithmic: bool = False

    @classmethod
    def spanning(cls, values: Sequence[float], start: float, end: float, log: bool) -> "Axis":
        low, high = min(values), max(values)
        if log:
            steps = (1,) if high > 300 * low else (1, 2, 5)
            marks = [step * 10.0**power for power in range(10) for step in steps]
            first = max(mark for mark in marks if mark <= low)
            last = min(mark for mark in marks if mark >= high and mark > first)
            return cls([mark for mark in marks if first <= mark <= last], start, end, True)
        unit = 10.0 ** math.floor(math.log10((high or 1.0) / 5))
        step = next(unit * size for size in (1, 2, 5, 10) if 5 * unit * size >= high)
        return cls([step * i for i in range(max(1, math.ceil(high / step - 1e-9)) + 1)], start, end)

    def place(self, value: float) -> float:
        points = np.array([self.ticks[0], value, self.ticks[-1]])
        low, at, high = np.log(points) if self.logarithmic else points
        return round(float(self.start + (at - low) / (high - low) * (self.end - self.start)), 1)


def line_chart(lines: dict[str, tuple[list[float], list[float]]], log: bool) -> dict[str, Any]:
    """`lines` gives the x and y of each kind of line. Only x may be logarithmic; y starts at 0."""
    across = Axis.spanning([x for xs, _ in lines.values() for x in xs], LEFT, RIGHT, log)
    up = Axis.spanning([y for _, ys in lines.values() for y in ys], BOTTOM, TOP, False)
    paths = {
        kind: " ".join(f"{across.place(x)},{up.place(y)}" for x, y in zip(*line, strict=True))
        for kind, line in lines.items()
    }
    return {"x": across, "y": up, "paths": paths}


def shaded_cells(matrix: np.ndarray) -> list[str]:
    """For each of SHADES, one path of unit squares: far lighter than an element for each pair."""
    shades = np.searchsorted(SHADES, matrix, "right")
    return [
        "".join(f"M{column} {row}h1v1h-1z" for row, column in np.argwhere(shades == shade + 1))
        for shade in range(len(SHADES))
    ]


def interval_bars(line: dict[str, Any]) -> dict[str, list[float]]:
    """Each file's lower end, estimate and upper end, on a scale of 0 to 100 that they fill."""
    sides = {side: line[side] for side in ("real", "synthetic") if line[side]}
    sides = {side: ends for side, ends in sides.items() if None not in ends}
    every = [end for ends in sides.values() for end in ends]
    if not every or min(every) == max(every):
        return {side: [50.0] * 3 for side in sides}
    span = min(every), max(every)
    return {side: np.interp(ends, span, (0, 100)).round(1).tolist() for side, ends in sides.items()}
