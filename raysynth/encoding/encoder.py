"""One variable as numbered states: its common labels first, then its bins in order."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from raysynth.disclosure.policy import Policy
from raysynth.encoding.binning import Bin, Piece, draw_numbers, fit_bins
from raysynth.io.dates import from_periods, to_periods
from raysynth.schema import Precision, Schema
from raysynth.survey.variable import NUMBER, Variable

UNKNOWN = -1  # the state of a value that the encoder does not hold
OUTSIDE = 1_000  # days, the penalty on a date outside its bin


@dataclass
class Encoder:
    """It holds no value that the disclosure policy calls rare."""

    name: str
    labels: tuple[str, ...]
    numeric: bool = False
    bins: list[Bin] = field(default_factory=list)
    decimals: int = 0
    shares: list[float] = field(default_factory=list)  # of the population, by state
    precision: Precision | None = None  # of a date; the schema holds it, so it is not stored

    @property
    def size(self) -> int:
        return len(self.labels) + len(self.bins)

    @cached_property
    def ranges(self) -> np.ndarray:
        """The lowest and the highest end of each bin, as two rows."""
        return np.array([[one.low for one in self.bins], [one.high for one in self.bins]])

    @cached_property
    def means(self) -> np.ndarray:
        """Of each state's numbers; NaN for a label."""
        return np.array([np.nan] * len(self.labels) + [one.mean for one in self.bins])

    @property
    def is_date(self) -> bool:
        return self.precision is not None

    def measured(self, numbers: np.ndarray) -> np.ndarray:
        """NaN for an amount of 0 or less, which often stands for "none" or "no answer"."""
        return numbers if self.is_date else np.where(numbers > 0, numbers, np.nan)

    def encode(self, variable: Variable) -> np.ndarray:
        """The state of each row; for a number, that of the nearest bin."""
        states = variable.codes_in(self.labels, UNKNOWN)
        if self.bins and variable.numbers is not None:
            held = variable.codes == NUMBER
            states[held] = self.state_of(variable.numbers[held])
        return states

    def state_of(self, numbers: np.ndarray) -> np.ndarray:
        low, high = self.ranges
        # A gap beside zero belongs to the bin whose sign it has.
        cuts = np.where(high[:-1] == 0, 0, (high[:-1] + low[1:]) / 2)
        cuts = np.where((high[:-1] < 0) & (low[1:] >= 0), np.nextafter(0, -1), cuts)
        return len(self.labels) + np.searchsorted(cuts, numbers)

    def nearest_allowed(self, numbers: np.ndarray) -> np.ndarray:
        """The numbers, rounded and clipped to the bins of their sign; NaN if it has none."""
        allowed = np.full(len(numbers), np.nan)
        scale = 10.0**self.decimals
        for sign in (-1, 0, 1):
            low, high = self.ranges[:, np.sign(self.ranges.sum(axis=0)) == sign]
            if len(low):
                rows = np.sign(numbers) == sign
                ends = np.ceil(low[0] * scale - 1e-6), np.floor(high[-1] * scale + 1e-6)
                allowed[rows] = np.clip(np.rint(numbers[rows] * scale), *ends) / scale
        return (
            self._as_written(allowed, self.ranges[0, :1], self.ranges[1, -1:])
            if self.bins
            else allowed
        )

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A number for each row whose state is a bin, and NaN for the others."""
        numbers = np.full(len(states), np.nan)
        if self.bins:
            rows = np.flatnonzero(states >= len(self.labels))
            chosen = states[rows] - len(self.labels)
            drawn = draw_numbers(self.bins, self.decimals, chosen, rng)
            numbers[rows] = self._as_written(drawn, *self.ranges[:, chosen])
        return numbers

    def _as_written(self, days: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Dates go to the nearest month, or other period, in their range. Rules and the copy
        filter then see what the file will hold."""
        if self.precision is None:
            return days
        periods = to_periods(days, self.precision) + np.array([[0], [1], [-1]])
        near = from_periods(periods, self.precision)
        distances = np.abs(near - days) + OUTSIDE * ((near < low) | (near > high))
        return near[distances.argmin(axis=0), np.arange(len(days))]

    def decode(self, states: np.ndarray, numbers: np.ndarray | None) -> Variable:
        codes = np.where(states < len(self.labels), states, NUMBER).astype(np.int32)
        return Variable(codes, self.labels, numbers if self.numeric else None)

    def to_json(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in self.__dataclass_fields__ if name != "precision"
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Encoder":
        bins = [Bin([Piece(*p) for p in pieces], heaping) for pieces, heaping in stored["bins"]]
        return cls(**{**stored, "labels": tuple(stored["labels"]), "bins": bins})


def set_precisions(encoders: list[Encoder], schema: Schema) -> None:
    dates = schema.names("date")
    for encoder in encoders:
        if encoder.name in dates:
            encoder.precision = schema.columns[encoder.name].precision


def fit_encoder(
    name: str,
    variable: Variable,
    weights: np.ndarray,
    households: np.ndarray,
    breaks: np.ndarray,
    bins: int,
    policy: Policy,
) -> tuple[Encoder, np.ndarray, np.ndarray | None]:
    """The encoder, each row's state (UNKNOWN where rare) and each row's capped number."""
    labelled = variable.codes != NUMBER
    labels = variable.common_labels(households, policy)
    encoder = Encoder(name, labels, numeric=variable.numbers is not None)
    states = variable.codes_in(labels, UNKNOWN)
    if variable.numbers is None or labelled.all():
        return encoder, states, variable.numbers
    rows, numbers = ~labelled, variable.numbers.copy()
    encoder.bins, encoder.decimals, numbers[rows], chosen = fit_bins(
        numbers[rows], weights[rows], households[rows], breaks, bins, policy
    )
    states[rows] = np.where(chosen < 0, UNKNOWN, chosen + len(labels))
    return encoder, states, numbers
