"""A LeakyReLU perceptron with its backward pass. Activations are batch by units."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from raysynth.generators.neural.hardware import product
from raysynth.generators.neural.parameters import Parameters, initial_layer


def initial_perceptron(widths: Sequence[int], rng: np.random.Generator) -> dict[str, np.ndarray]:
    arrays = {}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        arrays[f"matrix{layer}"], arrays[f"bias{layer}"] = initial_layer(inputs, outputs, rng)
    return arrays


class Perceptron:
    """The first and last products are apart, so that callers can share or skip them."""

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray],
        slope: float,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.parameters = Parameters(arrays, device, dtype)
        self.slope = slope
        layers = range(len(arrays) // 2)
        values, gradients = self.parameters.values, self.parameters.gradients
        self.matrices = [values[f"matrix{layer}"] for layer in layers]
        self.biases = [values[f"bias{layer}"] for layer in layers]
        self.matrix_gradients = [gradients[f"matrix{layer}"] for layer in layers]
        self.bias_gradients = [gradients[f"bias{layer}"] for layer in layers]

    def first(self, inputs: Tensor) -> Tensor:
        """The first layer before its activation."""
        return product(inputs, self.matrices[0].T).add_(self.biases[0])

    def hidden(self, first: Tensor) -> list[Tensor]:
        hidden = [leaky_relu(first, self.slope, inplace=True)]
        for matrix, bias in zip(self.matrices[1:-1], self.biases[1:-1], strict=True):
            layer = product(hidden[-1], matrix.T).add_(bias)
            hidden.append(leaky_relu(layer, self.slope, inplace=True))
        return hidden

    def output(self, hidden: list[Tensor]) -> Tensor:
        """The last layer, as units by batch."""
        return product(self.matrices[-1], hidden[-1].T).add_(self.biases[-1][:, None])

    def through(self, gradient: Tensor, activation: Tensor) -> Tensor:
        """Times the LeakyReLU's derivative, which the activation's sign gives."""
        return torch.ops.aten.leaky_relu_backward(gradient, activation, self.slope, True)

    def deltas(self, hidden: list[Tensor], top: Tensor) -> list[Tensor]:
        """The loss's gradient in each layer before its activation, from that in the output."""
        deltas = [top]
        for matrix, activation in zip(self.matrices[:0:-1], hidden[::-1], strict=True):
            above = deltas[0] * matrix if len(matrix) == 1 else product(deltas[0], matrix)
            deltas.insert(0, self.through(above, activation))
        return deltas

    def set_gradients(
        self, first: Tensor, hidden: list[Tensor], deltas: list[Tensor], biased: int | None = None
    ) -> None:
        """`first` is the first matrix's gradient. Only the first `biased` rows reach the biases."""
        self.matrix_gradients[0].copy_(first)
        for gradient, delta, below in zip(
            self.matrix_gradients[1:], deltas[1:], hidden, strict=True
        ):
            gradient.copy_(product(delta.T, below))
        for gradient, delta in zip(self.bias_gradients, deltas, strict=True):
            gradient.copy_(delta[:biased].sum(0))

    def backward(self, inputs: Tensor, hidden: list[Tensor], top: Tensor) -> list[Tensor]:
        deltas = self.deltas(hidden, top)
        self.set_gradients(product(deltas[0].T, inputs), hidden, deltas)
        return deltas
