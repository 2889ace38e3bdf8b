"""What the GANs and the VAE share: a perceptron from latent noise to rows, and weighted batches.

The structure is that of Annoye and Heuchenne (2025), section 3.4: LeakyReLU layers, trained by Adam
under an elastic net. Unlike there, the stored parameters are a moving average over the steps.
"""

from abc import abstractmethod
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.encoding.table import TrainingTable
from raysynth.generators import base
from raysynth.generators.base import Arrays, ProcessGroup, Range, Rng, SearchSpace, State
from raysynth.generators.nn.hardware import Hardware
from raysynth.generators.nn.heads import Heads, Scale
from raysynth.generators.nn.perceptron import Perceptron, initial_perceptron

# Where sampling weights act: in the draw of a batch, in its loss, or nowhere.
Weighting = Literal["draws", "loss", "none"]
Losses = dict[str, Tensor]

MIN_STEPS = 6_000  # generator steps when `epochs` is not set; tuned


class LatentSettings(base.ModelSettings):
    """docs/generators.md lists the paper's values beside these defaults."""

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


def latent_search_space(partner: Literal["critic", "encoder"]) -> SearchSpace:
    widths: list[object] = [128, 192, 256, 384]
    lasso, ridge = Range(1e-9, 1e-6), Range(1e-8, 1e-5)
    return {
        "generator_width": widths,
        "slope": Range(0.05, 0.4),
        "learning_rate": Range(3e-4, 3e-3),
        "generator_lasso": lasso,
        "generator_ridge": ridge,
        f"{partner}_width": widths,
        f"{partner}_lasso": lasso,
        f"{partner}_ridge": ridge,
    }


class RealBatch(NamedTuple):
    rows: Tensor  # batch by units
    shares: Tensor  # a column: each row's factor in the mean over all workers' rows


class LatentTrainer(base.Trainer):
    """Trains the generator with one partner network: a critic or an encoder."""

    settings: LatentSettings

    def __init__(
        self, generator: "LatentGenerator", data: TrainingTable, group: ProcessGroup, rng: Rng
    ):
        super().__init__(generator, data, group, rng)
        settings, self.heads = self.settings, generator.heads
        self.hardware = Hardware.pick(settings.device, settings.precision)
        self.tensor = self.hardware.tensor

        def network(inputs: int, width: int, outputs: int) -> Perceptron:
            arrays = initial_perceptron([inputs, *[width] * settings.layers, outputs], rng)
            return Perceptron(arrays, settings.slope, self.hardware)

        self.generator = network(settings.noise_size, settings.generator_width, self.heads.width)
        self.partner = network(self.heads.width, *self.partner_shape())
        self.average = self.generator.parameters.flat.clone()
        hot, numbers = self.heads.encode(data.states)
        self.hot = torch.from_numpy(hot).to(self.hardware.device)
        self.numbers, self.weights = self.tensor(numbers), data.weights
        self.cumulative_weights = np.cumsum(data.weights) / data.weights.sum()
        self.steps = max(1, round(len(hot) / settings.batch_size))  # in an epoch
        self.epochs = settings.epochs or -(-MIN_STEPS // self.steps)
        self.shard = group.shard(settings.batch_size)

    @abstractmethod
    def partner_shape(self) -> tuple[int, int]:
        """The partner network's hidden width, and its number of outputs."""

    @abstractmethod
    def step(self, rng: Rng) -> Losses:
        """Update the generator once, and return this worker's part of the losses."""

    def epoch(self, index: int, rng: Rng) -> dict[str, float]:
        history = []
        for step in range(index * self.steps, (index + 1) * self.steps):
            losses = self.step(rng)
            history.append(torch.stack(list(losses.values())))
            decay = min(self.settings.averaging, step / (step + 10))  # forgets the random start
            self.average.lerp_(self.generator.parameters.flat, 1 - decay)
        means = torch.stack(history).mean(0)
        self.group.all_reduce(means)
        return dict(zip(losses, means.tolist(), strict=True))

    def noise(self, rng: Rng) -> Tensor:
        shape = self.settings.batch_size, self.settings.noise_size
        return self.tensor(rng.standard_normal(shape, dtype=np.float32)[self.shard])

    def real(self, rng: Rng, weighting: Weighting = "draws") -> RealBatch:
        size = self.settings.batch_size
        if weighting == "draws":
            chosen = np.searchsorted(self.cumulative_weights[:-1], rng.random(size), "right")
        else:
            chosen = rng.integers(len(self.weights), size=size)
        shares = self.weights[chosen] if weighting == "loss" else np.ones(size)
        rows = torch.from_numpy(chosen[self.shard]).to(self.hardware.device)
        return RealBatch(
            self.heads.expand(self.hot.index_select(0, rows), self.numbers.index_select(0, rows)),
            self.tensor((shares / shares.sum())[self.shard, None]),
        )

    def update(self, network: Perceptron, lasso: float, ridge: float) -> None:
        """One Adam step along the gradient that the network holds, plus the elastic net's."""
        self.group.all_reduce(network.parameters.gradient)
        network.parameters.add_elastic_net(lasso, ridge)
        betas = self.settings.beta1, self.settings.beta2
        network.parameters.adam(self.settings.learning_rate, betas)

    def state(self) -> State:
        state = self.generator.parameters.state("generator")
        return state | self.partner.parameters.state("other") | {"average": self.average}

    def refresh(self) -> None:
        self.generator.parameters.refresh()
        self.partner.parameters.refresh()

    def arrays(self) -> Arrays:
        return self.generator.parameters.arrays(self.average)


class LatentSampler(base.ConditionalSampler):
    """Generates all output vectors at once, and reads each variable's probabilities off them."""

    def __init__(self, generator: "LatentGenerator", arrays: Arrays, count: int, rng: Rng) -> None:
        settings, self.heads = generator.settings, generator.heads
        hardware = Hardware.pick(settings.device, "float32")
        network = Perceptron(arrays, settings.slope, hardware)
        noise = rng.standard_normal((count, settings.noise_size), dtype=np.float32)
        outputs = network.output(network.hidden(network.first(hardware.tensor(noise))))
        self.outputs, self.rows = self.heads.activate_(outputs).cpu().numpy(), np.arange(count)

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        return self.heads.decode(self.outputs, variable, self.rows[rows])

    def observe(self, variable: int, states: np.ndarray) -> None:
        """Given the noise, later variables do not depend on what was drawn."""

    def select(self, rows: np.ndarray) -> None:
        self.rows = self.rows[rows]


class LatentGenerator(base.Generator):
    settings: LatentSettings
    sampler_class = LatentSampler

    @cached_property
    def heads(self) -> Heads:
        return Heads(self.encoders, self.settings.numbers, self.settings.slope)
