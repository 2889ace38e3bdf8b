"""A network's parameters in one flat buffer, so that an Adam step is one pass over memory."""

import math

import numpy as np
import torch
from torch import Tensor

from raysynth.generators.base import Arrays, Rng, State
from raysynth.generators.nn.hardware import Hardware


class Parameters:
    """Kept in float32. Products read `values`, a copy in the working number format."""

    def __init__(self, initial: Arrays, hardware: Hardware) -> None:
        device, dtype = hardware
        # Matrices come first, so that penalties on them alone are one slice.
        names = sorted(initial, key=lambda name: -initial[name].ndim)
        self.shapes = {name: initial[name].shape for name in names}
        self.matrix_size = sum(array.size for array in initial.values() if array.ndim == 2)
        flat = np.concatenate([initial[name].ravel() for name in names])
        self.flat = torch.tensor(flat, dtype=torch.float32, device=device)
        self.gradient = torch.zeros_like(self.flat)
        self._working = self.flat.to(dtype)
        self._moments = torch.zeros(2, len(flat), device=device)
        self._steps = torch.zeros((), device=device)
        self._signs = torch.empty(self.matrix_size, device=device)
        self.values = self.named(self._working)
        self.gradients = self.named(self.gradient)

    def named(self, flat: Tensor) -> State:
        parts = flat.split([math.prod(shape) for shape in self.shapes.values()])
        return {n: part.view(s) for (n, s), part in zip(self.shapes.items(), parts, strict=True)}

    def arrays(self, flat: Tensor) -> Arrays:
        return {name: part.cpu().numpy().copy() for name, part in self.named(flat).items()}

    def add_elastic_net(self, lasso: float, ridge: float) -> None:
        """Add the gradient of lasso * sum |w| + ridge * sum w^2, over the matrices."""
        matrices, gradient = self.flat[: self.matrix_size], self.gradient[: self.matrix_size]
        if lasso:
            gradient.add_(torch.sign(matrices, out=self._signs), alpha=lasso)
        if ridge:
            gradient.add_(matrices, alpha=2 * ridge)

    def adam(self, rate: float, betas: tuple[float, float], decay: float = 0.0) -> None:
        # The kernel behind torch.optim.AdamW, whose import would cost seconds (torch._dynamo).
        self._steps += 1
        torch._fused_adamw_(
            [self.flat],
            [self.gradient],
            [self._moments[0]],
            [self._moments[1]],
            [],
            [self._steps],
            lr=rate,
            beta1=betas[0],
            beta2=betas[1],
            weight_decay=decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        self.refresh()

    def refresh(self) -> None:
        if self._working is not self.flat:
            self._working.copy_(self.flat)

    def state(self, prefix: str) -> State:
        """The tensors themselves: writing to them, then `refresh`, restores a checkpoint."""
        parts = {"parameters": self.flat, "moments": self._moments, "steps": self._steps}
        return {f"{prefix}.{name}": tensor for name, tensor in parts.items()}


def initial_layer(inputs: int, outputs: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Glorot's uniform matrix and a zero bias."""
    bound = math.sqrt(6 / (inputs + outputs))
    matrix = (rng.random((outputs, inputs), dtype=np.float32) * 2 - 1) * bound
    return matrix, np.zeros(outputs, dtype=np.float32)
