"""A LeakyReLU perceptron with its backward pass. Activations are batch by units."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from raysynth.generators.base import Arrays, Rng
from raysynth.generators.nn.hardware import Hardware, product
from raysynth.generators.nn.parameters import Parameters, initial_layer

Layers = list[Tensor]


def initial_perceptron(widths: list[int], rng: Rng) -> Arrays:
    arrays = {}
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        arrays[f"matrix{layer}"], arrays[f"bias{layer}"] = initial_layer(inputs, outputs, rng)
    return arrays


class Perceptron:
    """A forward pass is `output(hidden(first(inputs)))`. WGAN-GP needs these steps apart."""

    def __init__(self, arrays: Arrays, slope: float, hardware: Hardware) -> None:
        self.parameters = Parameters(arrays, hardware)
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

    def hidden(self, first: Tensor) -> Layers:
        hidden = [leaky_relu(first, self.slope, inplace=True)]
        for matrix, bias in zip(self.matrices[1:-1], self.biases[1:-1], strict=True):
            layer = product(hidden[-1], matrix.T).add_(bias)
            hidden.append(leaky_relu(layer, self.slope, inplace=True))
        return hidden

    def output(self, hidden: Layers) -> Tensor:
        """The last layer, as units by batch."""
        return product(self.matrices[-1], hidden[-1].T).add_(self.biases[-1][:, None])

    def times_slope(self, gradient: Tensor, activation: Tensor) -> Tensor:
        """Multiply by the LeakyReLU's derivative, which the activation's sign gives."""
        return torch.ops.aten.leaky_relu_backward(gradient, activation, self.slope, True)

    def deltas(self, hidden: Layers, top: Tensor) -> Layers:
        """The loss's gradient in each layer before its activation. `top` is the last layer's."""
        deltas = [top]
        for matrix, activation in zip(self.matrices[:0:-1], hidden[::-1], strict=True):
            above = deltas[0] * matrix if len(matrix) == 1 else product(deltas[0], matrix)
            deltas.insert(0, self.times_slope(above, activation))
        return deltas

    def set_gradients(
        self, first: Tensor, hidden: Layers, deltas: Layers, bias_rows: int | None = None
    ) -> None:
        """`first` is the first matrix's gradient. Biases sum over the first `bias_rows` rows."""
        self.matrix_gradients[0].copy_(first)
        for layer, below in enumerate(hidden, 1):
            self.matrix_gradients[layer].copy_(product(deltas[layer].T, below))
        for gradient, delta in zip(self.bias_gradients, deltas, strict=True):
            gradient.copy_(delta[:bias_rows].sum(0))

    def backward(self, inputs: Tensor, hidden: Layers, top: Tensor) -> Layers:
        deltas = self.deltas(hidden, top)
        self.set_gradients(product(deltas[0].T, inputs), hidden, deltas)
        return deltas
