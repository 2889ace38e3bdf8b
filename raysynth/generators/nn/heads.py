"""The output layer of the GANs and the VAE: a softmax for each variable, then the number units.

On the scale "bins", a number's softmax chooses its bin. On the other scales it chooses among its
labels, its spikes (very common values) and "any other number". A number unit then gives that other
number's position, between 0 and 1 (after Annoye and Heuchenne, 2025, section 3.4).
"""

from typing import Literal

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn.functional import leaky_relu

from raysynth.encoding.encoder import Encoder
from raysynth.generators.features import midranks
from raysynth.generators.nn.softmaxes import Softmaxes

Scale = Literal["bins", "linear", "normal"]
SPIKE_SHARE = 0.05  # a value is a spike from this share of the rows that hold a number
FLOOR = 1e-12  # on probabilities, so that a state remains when the rules forbid the likely ones


def bin_positions(encoder: Encoder, others: np.ndarray, scale: Scale) -> np.ndarray:
    """Where the bins that are not spikes lie between 0 and 1."""
    if scale == "linear":
        values = np.array([encoder.bins[state - len(encoder.labels)].mean for state in others])
    else:  # the paper's equation 11
        values = ndtri(midranks(encoder, others))
    return (values - values[0]) / (np.ptp(values) or 1)


class Heads:
    def __init__(self, encoders: list[Encoder], scale: Scale, slope: float) -> None:
        self.slope = None if scale == "normal" else slope  # of the number units; None: a sigmoid
        self.choices = []  # by variable and state: the place in the variable's softmax
        self.others: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # other bins, their positions
        for variable, encoder in enumerate(encoders):
            shares = np.array(encoder.shares)
            own = np.ones(encoder.size, dtype=bool)
            if encoder.bins and scale != "bins":
                numbers = shares[len(encoder.labels) :]
                single = np.equal(*encoder.ranges)
                own[len(encoder.labels) :] = single & (numbers >= SPIKE_SHARE * numbers.sum())
            self.choices.append(np.where(own, np.cumsum(own) - 1, own.sum()))
            if len(others := np.flatnonzero(~own)):
                self.others[variable] = others, bin_positions(encoder, others, scale)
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

    def decode(self, outputs: np.ndarray, variable: int, rows: np.ndarray) -> np.ndarray:
        """The probabilities of a variable's states, from these columns of the activated outputs."""
        softmax = outputs[self.softmaxes.span(variable)].take(rows, axis=1)
        probabilities = softmax[self.choices[variable]] + np.float32(FLOOR)
        if variable in self.others:
            others, places = self.others[variable]
            position, bins = outputs[self.units[variable], rows], np.arange(len(places))
            index = np.interp(position, places, bins).astype(np.float32)
            # Mostly the nearest bins, with heavy tails in case a rule forbids those.
            nearness = (1 + (bins.astype(np.float32)[:, None] - index) ** 2) ** -3
            probabilities[others] *= nearness / nearness.sum(axis=0)
        return probabilities
