"""A row as one vector (section 3.4): a softmax for each variable, then a unit for each number.

A numeric variable has both. Its softmax chooses between its labels, its spikes and "any other
number"; its unit gives that number's position among the others, between 0 and 1. On the scale
"bins" it has no unit, and its softmax chooses the bin.
"""

from typing import Literal

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn.functional import leaky_relu

from raysynth.encoding.encoder import Encoder
from raysynth.generators.neural.softmaxes import Softmaxes

Scale = Literal["bins", "linear", "normal"]
SPIKE_SHARE = 0.05  # of the rows that hold a number
FLOOR = 1e-12  # leaves calibration and the rules a state to turn to


def positions(encoder: Encoder, others: np.ndarray, scale: Scale) -> np.ndarray:
    """Where the bins that are not spikes lie between 0 and 1."""
    if scale == "linear":
        values = np.array([encoder.bins[state - len(encoder.labels)].mean for state in others])
    else:  # eq. 11
        shares = np.array(encoder.shares)[others]
        values = ndtri((np.cumsum(shares) - shares / 2) / shares.sum())
    return (values - values[0]) / (np.ptp(values) or 1)


class Heads:
    def __init__(self, encoders: list[Encoder], scale: Scale, slope: float | None) -> None:
        """Number units end in a LeakyReLU of this slope, or in a sigmoid if it is None."""
        self.slope = slope
        self.choices = []  # by variable and state: the place in the variable's softmax
        self.others: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # states and their positions
        for variable, encoder in enumerate(encoders):
            shares = np.array(encoder.shares)
            own = np.ones(encoder.size, dtype=bool)
            if encoder.bins and scale != "bins":
                numbers = shares[len(encoder.labels) :]
                single = np.equal(*encoder.ranges)
                own[len(encoder.labels) :] = single & (numbers >= SPIKE_SHARE * numbers.sum())
            self.choices.append(np.where(own, np.cumsum(own) - 1, own.sum()))
            if len(others := np.flatnonzero(~own)):
                self.others[variable] = others, positions(encoder, others, scale)
        self.softmaxes = Softmaxes([int(choice.max()) + 1 for choice in self.choices])
        self.units = {v: self.softmaxes.width + unit for unit, v in enumerate(self.others)}
        self.width = self.softmaxes.width + len(self.units)

    def encode(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the softmax units that are 1, and the values of the number units."""
        hot = [
            self.softmaxes.starts[v] + choice[states[v]] for v, choice in enumerate(self.choices)
        ]
        numbers = np.zeros((states.shape[1], len(self.others)), dtype=np.float32)
        for unit, (variable, (others, places)) in enumerate(self.others.items()):
            by_state = np.zeros(len(self.choices[variable]))
            by_state[others] = places
            numbers[:, unit] = by_state[states[variable]]
        return np.column_stack(hot), numbers

    def expand(self, hot: Tensor, numbers: Tensor) -> Tensor:
        """Real rows as vectors, batch by units."""
        rows = numbers.new_zeros(len(hot), self.width).scatter_(1, hot, 1.0)
        rows[:, self.softmaxes.width :] = numbers
        return rows

    def activate_(self, outputs: Tensor) -> Tensor:
        """The output activations, on units by batch."""
        self.softmaxes.apply_(outputs)
        numbers = outputs[self.softmaxes.width :]
        if self.slope is None:
            numbers.sigmoid_()
        else:
            leaky_relu(numbers, self.slope, inplace=True)
        return outputs

    def backward_(self, gradient: Tensor, outputs: Tensor) -> Tensor:
        self.softmaxes.backward_(gradient, outputs)
        gradient[self.softmaxes.width :] *= self.number_slopes(outputs)
        return gradient

    def number_slopes(self, outputs: Tensor) -> Tensor:
        """The derivative of the number units' activation."""
        numbers = outputs[self.softmaxes.width :]
        if self.slope is None:
            return numbers * (1 - numbers)
        return torch.where(numbers > 0, 1.0, self.slope)


class VectorDraft:
    """Reads each variable's odds off vectors that were generated whole."""

    def __init__(self, heads: Heads, outputs: Tensor) -> None:
        self.heads = heads
        self.outputs = outputs.cpu().numpy()
        self.rows = np.arange(outputs.shape[1])

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        heads, rows = self.heads, self.rows[rows]
        softmax = self.outputs[heads.softmaxes.span(variable)].take(rows, axis=1)
        odds = softmax[heads.choices[variable]] + np.float32(FLOOR)
        if variable in heads.others:
            others, places = heads.others[variable]
            position = self.outputs[heads.units[variable], rows]
            index = np.interp(position, places, np.arange(len(places))).astype(np.float32)
            # Mostly the nearest bins, with tails in case a rule bars those.
            nearness = (1 + (np.arange(len(places), dtype=np.float32)[:, None] - index) ** 2) ** -3
            odds[others] *= nearness / nearness.sum(axis=0)
        return odds

    def observe(self, variable: int, states: np.ndarray) -> None:
        """Later variables do not depend on what was drawn."""

    def select(self, rows: np.ndarray) -> None:
        self.rows = self.rows[rows]
