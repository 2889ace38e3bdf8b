"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from raysynth.errors import DivergedError
from raysynth.generators.base import State, Trainer


@dataclass(frozen=True)
class Epoch:
    """The end of an epoch. Valid until the next one starts."""

    done: int
    total: int
    last: bool
    losses: dict[str, float]
    _trainer: Trainer

    def state(self) -> State:
        """A checkpoint. Resuming from it gives the same model as a run without a break."""
        tensors = {name: tensor.cpu().clone() for name, tensor in self._trainer.state().items()}
        return {**tensors, "epochs_done": torch.tensor(self.done)}


def train(
    trainer: Trainer, seed: int, callback: Callable[[Epoch], object], state: State | None = None
) -> None:
    done = 0
    if state is not None:
        for name, tensor in trainer.state().items():
            tensor.copy_(state[name])
        trainer.refresh()
        done = int(state["epochs_done"])
    while done < trainer.epochs and not trainer.stopped():
        # Each epoch seeds its own random numbers, so a checkpoint need not hold their state.
        losses = trainer.epoch(done, np.random.default_rng([seed, 1, done]))
        done += 1
        if not all(math.isfinite(loss) for loss in losses.values()):
            raise DivergedError(f"training diverged in epoch {done}; try a lower learning_rate")
        last = done == trainer.epochs or trainer.stopped()
        callback(Epoch(done, trainer.epochs, last, losses, trainer))
