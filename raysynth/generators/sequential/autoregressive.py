"""The masked network as a generator, stopped on held-out households."""

from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from raysynth.encoding.encoder import Encoder
from raysynth.encoding.table import Table
from raysynth.generators.base import Arrays, Generator, Learner, Range, SearchSpace, Team
from raysynth.generators.neural.hardware import pick_device, pick_dtype
from raysynth.generators.neural.parameters import Parameters, initial_layer
from raysynth.generators.sequential.examples import Examples, SequentialSettings
from raysynth.generators.sequential.inheritance import inherited
from raysynth.generators.sequential.network import Layout, MaskedNetwork, NetworkDraft
from raysynth.rules.logic import Logic

BARRED_LOGIT = -1e4
ROWS_AT_ONCE = 1_024
USUAL_ROWS = 10_000


class NetworkSettings(SequentialSettings):
    epochs: int = Field(40, ge=1)
    patience: int = Field(2, ge=1)  # epochs without gain on the held-out households
    batch_size: int = Field(256, ge=2, le=65_536)
    width: int = Field(384, ge=1, le=16_384)
    learning_rate: float = Field(4e-3, gt=0)
    # These two hold at USUAL_ROWS. Fewer rows get more of both.
    dropout: float = Field(0.38, ge=0, le=0.9)
    decay: float = Field(0.55, ge=0)


class NetworkLearner:
    def __init__(
        self,
        settings: NetworkSettings,
        layout: Layout,
        examples: Examples,
        team: Team,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.layout, self.examples, self.team = settings, layout, examples, team
        self.epochs = settings.epochs
        self.device = pick_device(settings.device)
        self.dtype = pick_dtype(settings.precision, self.device)
        self.network = MaskedNetwork(layout, self.device, self.dtype)
        masks = layout.masks(degrees := self._degrees())
        initial = {name: np.zeros(mask.shape, dtype=np.float32) for name, mask in masks.items()}
        for name in ("first", "second"):
            outputs, inputs = masks[name].shape
            initial[name], initial[f"{name}_bias"] = initial_layer(inputs, outputs, rng)
        self.begin(initial | {"state_bias": np.log(layout.shares), "degrees": degrees})
        self.record = torch.tensor([np.inf, 0], dtype=torch.float64)  # best loss, epochs since
        self.places = (examples.states + layout.softmaxes.starts[:, None]).T.astype(np.int32)
        self.barred = self._pack_barred()
        scarcity = (USUAL_ROWS / max(len(self.places), USUAL_ROWS / 5)) ** 0.4
        self.keep = 1 / (1 + scarcity * settings.dropout / (1 - settings.dropout))
        self.decay = scarcity * settings.decay

    def begin(self, arrays: Arrays) -> None:
        self.degrees = arrays["degrees"]
        masks = self.layout.masks(self.degrees)
        initial = {
            name: one * masks.get(name, 1) for name, one in arrays.items() if name != "degrees"
        }
        self.parameters = Parameters(initial, self.device, self.dtype)
        self.masks = {name: self._tensor(mask) for name, mask in masks.items()}
        self.average, self.best = self.parameters.flat.clone(), self.parameters.flat.clone()

    def epoch(self, index: int, rng: np.random.Generator) -> dict[str, float]:
        rows = rng.permutation(np.flatnonzero(~self.examples.held))
        batches = np.array_split(rows, max(1, round(len(rows) / self.settings.batch_size)))
        total = torch.zeros((), device=self.device)
        for number, batch in enumerate(batches):
            step = index * len(batches) + number + 1
            total += self.gradient(batch, rng)
            self.team.add_up(self.parameters.gradient)
            rate = self.settings.learning_rate * min(1, step / 10)
            self.parameters.adam(rate, (0.9, 0.99), self.decay)
            # The average of about the last fifth of all steps.
            self.average.lerp_(self.parameters.flat, 5 / (step + 4))
        self.team.add_up(total)
        held_loss = self._held_loss()
        gain = float(self.record[0]) - held_loss
        if gain > 0:
            self.best.copy_(self.average)
            self.record[0] = held_loss
        self.record[1] = 0 if gain > 5e-4 * held_loss else self.record[1] + 1
        return {"loss": float(total) / len(batches), "held_out_loss": held_loss}

    def gradient(self, batch: np.ndarray, rng: np.random.Generator) -> Tensor:
        """Set this worker's part of the batch's gradient, and return its part of the loss."""
        part, keep = self.team.part(len(batch)), self.keep
        shares = self._tensor((self.examples.weights[batch] / len(batch))[part])
        shape = 2, self.settings.width, len(batch)
        draws = np.frombuffer(rng.bytes(int(np.prod(shape))), np.uint8).reshape(shape)
        kept = self._tensor((draws[..., part] < 256 * keep).view(np.uint8)).div_(keep)
        values = self.parameters.values
        top, hot, losses, activations = self._predict(values, batch[part], kept)
        gradients = self.network.backward(values, activations, kept, top.sub_(hot).mul_(shares))
        for name, gradient in gradients.items():
            self.parameters.gradients[name].copy_(
                gradient.mul_(self.masks[name]) if name in self.masks else gradient
            )
        return losses @ shares.float()

    def stopped(self) -> bool:
        return bool(self.record[1] >= self.settings.patience)

    def state(self) -> dict[str, Tensor]:
        own = {"average": self.average, "best": self.best, "record": self.record}
        return {**self.parameters.state("network"), **own}

    def refresh(self) -> None:
        self.parameters.refresh()

    def arrays(self) -> Arrays:
        return {**self.parameters.arrays(self.best), "degrees": self.degrees}

    def _predict(
        self, values: dict[str, Tensor], rows: np.ndarray, kept: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        """Probabilities, the true states one-hot, each row's loss, and the activations."""
        places = torch.from_numpy(self.places[rows].T).to(self.device, torch.int64)
        width = self.layout.softmaxes.width
        hot = torch.zeros(width, len(rows), dtype=self.dtype, device=self.device)
        logits, activations = self.network.forward(values, hot.scatter_(0, places, 1.0), kept)
        octets = np.ascontiguousarray(self.barred[rows].T)[:, None]
        barred = (octets & (128 >> np.arange(8, dtype=np.uint8))[:, None]).reshape(-1, len(rows))
        logits.add_(self._tensor(barred[:width]), alpha=BARRED_LOGIT)
        self.layout.softmaxes.apply_(logits)
        losses = -logits.gather(0, places).float().clamp_(min=1e-30).log_().sum(0)
        return logits, hot, losses, activations

    def _held_loss(self) -> float:
        held, values = (
            np.flatnonzero(self.examples.held),
            self.parameters.named(self.average.to(self.dtype)),
        )
        parts = np.array_split(held, 1 + len(held) // ROWS_AT_ONCE)
        losses = torch.cat([self._predict(values, rows, None)[2] for rows in parts])
        return float(np.average(losses.cpu().numpy(), weights=self.examples.weights[held]))

    def _degrees(self) -> np.ndarray:
        """Units go to the variables just before those that are often a choice, and a wide one."""
        need = [
            np.sqrt(len(self.examples.choices(variable, held=False))) * np.log(encoder.size)
            for variable, encoder in enumerate(self.examples.encoders)
        ][1:]
        bounds = np.cumsum(np.add(need, 1e-9))
        points = (np.arange(self.settings.width) + 0.5) / self.settings.width
        return np.searchsorted(bounds, points**1.3 * bounds[-1])

    def _pack_barred(self) -> np.ndarray:
        """Each row's barred states, in the softmaxes' order."""
        count, variables = self.examples.states.shape[1], np.argsort(self.layout.softmaxes.starts)
        parts = []
        for rows in np.array_split(
            np.arange(count), 1 + count * self.layout.softmaxes.width // 50_000_000
        ):
            flags = np.hstack([self.examples.open_states(v, rows).T for v in variables])
            parts.append(np.packbits(~flags, axis=1))
        return np.concatenate(parts)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, self.dtype)


class Autoregressive(Generator):
    Settings: ClassVar[type[NetworkSettings]] = NetworkSettings
    settings: NetworkSettings
    sequential = True
    search_space: ClassVar[SearchSpace] = {
        "width": [256, 384, 512],
        "learning_rate": Range(2e-3, 8e-3),
        "dropout": Range(0.15, 0.5),
        "decay": Range(0.2, 1.2),
    }

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.encoders)

    def learner(
        self, table: Table, logic: Logic, team: Team, rng: np.random.Generator
    ) -> NetworkLearner:
        examples = Examples(table, logic, self.settings.held_share, rng)
        return NetworkLearner(self.settings, self.layout, examples, team, rng)

    def inherit(self, learner: Learner, encoders: list[Encoder], arrays: Arrays) -> None:
        assert isinstance(learner, NetworkLearner)
        if len(arrays["degrees"]) == self.settings.width:
            fresh = learner.parameters.arrays(learner.parameters.flat)
            learner.begin(inherited(fresh, self.encoders, arrays, encoders))

    def draft(self, arrays: Arrays, rows: int, rng: np.random.Generator) -> NetworkDraft:
        return NetworkDraft(self.layout, arrays, rows, self.settings)
