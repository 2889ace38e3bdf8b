"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from raysynth.errors import DivergedError
from raysynth.generators.base import Learner

State = dict[str, Tensor]


@dataclass(frozen=True)
class Epoch:
    """The end of an epoch. Valid until the next one starts."""

    done: int
    total: int
    last: bool
    losses: dict[str, float]
    _learner: Learner

    def state(self) -> State:
        """A checkpoint. Training on from it equals not having stopped."""
        tensors = {name: tensor.cpu().clone() for name, tensor in self._learner.state().items()}
        return {**tensors, "epochs_done": torch.tensor(self.done)}


def train(
    learner: Learner, seed: int, callback: Callable[[Epoch], object], state: State | None = None
) -> None:
    done = 0
    if state is not None:
        for name, tensor in learner.state().items():
            tensor.copy_(state[name])
        learner.refresh()
        done = int(state["epochs_done"])
    while done < learner.epochs and not learner.stopped():
        # Each epoch has a stream of its own, so a checkpoint need not hold one.
        losses = learner.epoch(done, np.random.default_rng([seed, 1, done]))
        done += 1
        if not all(math.isfinite(loss) for loss in losses.values()):
            raise DivergedError(f"training diverged in epoch {done}; try a lower learning_rate")
        last = done == learner.epochs or learner.stopped()
        callback(Epoch(done, learner.epochs, last, losses, learner))
