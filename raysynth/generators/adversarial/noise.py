"""What the paper's generators share: a perceptron from noise to rows, and weighted batches."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.encoding.table import Table
from raysynth.generators.adversarial.heads import Heads, Scale, VectorDraft
from raysynth.generators.base import (
    Arrays,
    Draft,
    Generator,
    ModelSettings,
    Range,
    SearchSpace,
    Team,
)
from raysynth.generators.neural.hardware import pick_device, pick_dtype
from raysynth.generators.neural.perceptron import Perceptron, initial_perceptron

Weighting = Literal["draws", "loss", "none"]

MIN_STEPS = 6_000  # when `epochs` is not set, a small survey gets more of them


class NoiseSettings(ModelSettings):
    epochs: int | None = Field(None, ge=1)
    batch_size: int = Field(256, ge=2, le=65_536)
    layers: int = Field(2, ge=1, le=16)
    generator_width: int = Field(256, ge=1, le=16_384)
    noise_size: int = Field(64, ge=1, le=16_384)
    slope: float = Field(0.2, gt=0, lt=1)
    learning_rate: float = Field(1e-3, gt=0)
    beta1: float = Field(0.5, ge=0, lt=1)
    beta2: float = Field(0.9, ge=0, lt=1)
    generator_lasso: float = Field(0.0, ge=0)
    generator_ridge: float = Field(1e-6, ge=0)
    numbers: Scale = "bins"
    averaging: float = Field(0.995, ge=0, lt=1)  # decay of the parameters' moving average


NOISE_SPACE: SearchSpace = {
    "generator_width": [128, 192, 256, 384],
    "slope": Range(0.05, 0.4),
    "learning_rate": Range(3e-4, 3e-3),
    "generator_lasso": Range(1e-9, 1e-6),
    "generator_ridge": Range(1e-8, 1e-5),
}


class Real(NamedTuple):
    rows: Tensor  # batch by units
    shares: Tensor  # each row's part in the whole team's mean, as a column


class NoiseGenerator(Generator):
    settings: NoiseSettings

    @cached_property
    def heads(self) -> Heads:
        slope = None if self.settings.numbers == "normal" else self.settings.slope
        return Heads(self.encoders, self.settings.numbers, slope)

    def draft(self, arrays: Arrays, rows: int, rng: np.random.Generator) -> Draft:
        device = pick_device(self.settings.device)
        network = Perceptron(arrays, self.settings.slope, device, torch.float32)
        noise = rng.standard_normal((rows, self.settings.noise_size), dtype=np.float32)
        hidden = network.hidden(network.first(torch.from_numpy(noise).to(device)))
        return VectorDraft(self.heads, self.heads.activate_(network.output(hidden)))


class NoiseLearner(ABC):
    """Trains the generator beside one other network. A subclass writes the step."""

    def __init__(
        self,
        model: NoiseGenerator,
        table: Table,
        team: Team,
        rng: np.random.Generator,
        other_width: int,
        other_outputs: int,
    ) -> None:
        self.settings, self.heads, self.team = model.settings, model.heads, team
        settings = self.settings
        self.device = pick_device(settings.device)
        self.dtype = pick_dtype(settings.precision, self.device)
        self.generator, self.other = (
            Perceptron(initial_perceptron(widths, rng), settings.slope, self.device, self.dtype)
            for widths in (
                [
                    settings.noise_size,
                    *[settings.generator_width] * settings.layers,
                    self.heads.width,
                ],
                [self.heads.width, *[other_width] * settings.layers, other_outputs],
            )
        )
        self.average = self.generator.parameters.flat.clone()
        hot, numbers = self.heads.encode(table.states)
        self.hot, self.numbers = torch.from_numpy(hot).to(self.device), self.tensor(numbers)
        self.weights = table.weights
        self.cumulative = np.cumsum(table.weights) / table.weights.sum()
        self.steps = max(1, round(len(hot) / settings.batch_size))
        self.epochs = settings.epochs or -(-MIN_STEPS // self.steps)
        self.part = team.part(settings.batch_size)

    @abstractmethod
    def step(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """One update of the generator. Returns this worker's part of the losses."""

    def epoch(self, index: int, rng: np.random.Generator) -> dict[str, float]:
        steps = []
        for step in range(index * self.steps, (index + 1) * self.steps):
            losses = self.step(rng)
            steps.append(torch.stack(list(losses.values())))
            decay = min(self.settings.averaging, step / (step + 10))
            self.average.lerp_(self.generator.parameters.flat, 1 - decay)
        means = torch.stack(steps).mean(0)
        self.team.add_up(means)
        return dict(zip(losses, means.tolist(), strict=True))

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, self.dtype)

    def noise(self, rng: np.random.Generator) -> Tensor:
        shape = self.settings.batch_size, self.settings.noise_size
        return self.tensor(rng.standard_normal(shape, dtype=np.float32)[self.part])

    def real(self, rng: np.random.Generator, weighting: Weighting = "draws") -> Real:
        """A batch whose weights act in the `draws`, in the `loss` (Algorithm 3), or in `none`."""
        size = self.settings.batch_size
        if weighting == "draws":
            chosen = np.searchsorted(self.cumulative[:-1], rng.random(size), "right")
        else:
            chosen = rng.integers(len(self.weights), size=size)
        shares = self.weights[chosen] if weighting == "loss" else np.ones(size)
        rows = torch.from_numpy(chosen[self.part]).to(self.device)
        return Real(
            self.heads.expand(self.hot.index_select(0, rows), self.numbers.index_select(0, rows)),
            self.tensor((shares / shares.sum())[self.part, None]),
        )

    def update(self, network: Perceptron, lasso: float, ridge: float) -> None:
        self.team.add_up(network.parameters.gradient)
        network.parameters.add_elastic_net(lasso, ridge)
        betas = self.settings.beta1, self.settings.beta2
        network.parameters.adam(self.settings.learning_rate, betas)

    def stopped(self) -> bool:
        return False

    def state(self) -> dict[str, Tensor]:
        return {
            **self.generator.parameters.state("generator"),
            **self.other.parameters.state("other"),
            "average": self.average,
        }

    def refresh(self) -> None:
        self.generator.parameters.refresh()
        self.other.parameters.refresh()

    def arrays(self) -> Arrays:
        return self.generator.parameters.arrays(self.average)
