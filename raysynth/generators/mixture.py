"""The default generator: a mixture of experts, MADE and CART, which are pooled for each variable.

    p(state) is proportional to exp(sum over experts k of a_k log p_k(state))

This is a logarithmic opinion pool (Heskes, 1998), or product of experts. Each variable's expert
weights a_k maximise the likelihood of the held-out households. The network is better at many weak
relations and a tree at one sharp relation; where both know the same, the a_k add up to about 1.
"""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from raysynth.generators.base import Arrays, ConditionalSampler, ProcessGroup, Rng, SearchSpace
from raysynth.generators.cart import Cart, CartSampler, CartSettings, CartTrainer
from raysynth.generators.made import Made, MadeSampler, MadeSettings, MadeTrainer, exponentiate_
from raysynth.generators.sequential import TrainingRows

# The experts beside the network: a `PerVariableTrainer`, its sampler, and its prior expert weight.
# Add new ones at the end, as stored expert weights are in this order, after the network's.
EXPERTS = [(CartTrainer, CartSampler, 0.3)]
NETWORK_PRIOR = 0.7
PRIOR_PRECISION = 10.0  # keeps expert weights near their prior where held-out rows are few
MIN_EXPERT_WEIGHT = 0.05  # an expert with less is not stored, and the network gets its weight
STORED_WEIGHTS = "mixture.says"  # the expert weights' name in model files: variables by experts


class MixtureSettings(MadeSettings, CartSettings):
    """The settings of all experts."""


class MixtureSampler(ConditionalSampler):
    def __init__(self, generator: Made, arrays: Arrays, count: int, rng: Rng) -> None:
        super().__init__(generator, arrays, count, rng)
        kinds = [MadeSampler, *(sampler for _, sampler, _ in EXPERTS)]
        self.experts = [kind(generator, arrays, count, rng) for kind in kinds]

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        network_weight, *expert_weights = self.arrays[STORED_WEIGHTS][variable].tolist()
        logits = self.experts[0].logits(variable, rows).mul_(network_weight)
        for place, expert_weight in enumerate(expert_weights, 1):
            if expert_weight:
                logits.add_(self.experts[place].logits(variable, rows), alpha=expert_weight)
        return exponentiate_(logits)

    def observe(self, variable: int, states: np.ndarray) -> None:
        for expert in self.experts:
            expert.observe(variable, states)

    def select(self, rows: np.ndarray) -> None:
        for expert in self.experts:
            expert.select(rows)


class MixtureTrainer(MadeTrainer):
    """Epochs train the network. The other experts are fitted once, when first needed."""

    def __init__(self, generator: Made, data: TrainingRows, group: ProcessGroup, rng: Rng) -> None:
        super().__init__(generator, data, group, rng)
        self.generator = generator
        self.experts = [trainer(generator, data, group, rng) for trainer, _, _ in EXPERTS]

    def arrays(self) -> Arrays:
        data, kept, held = self.data, super().arrays(), np.flatnonzero(self.data.held)
        every = kept | {name: one for e in self.experts for name, one in e.arrays().items()}
        sampler = MixtureSampler(self.generator, every, len(held), np.random.default_rng(0))
        expert_weights = np.zeros((len(data.encoders), len(sampler.experts)), dtype=np.float32)
        for variable, own in enumerate(expert_weights):
            rows = data.free_rows(variable, held=True)
            places = np.searchsorted(held, rows)
            own[:] = fit_expert_weights(
                torch.stack([expert.logits(variable, places) for expert in sampler.experts]),
                torch.from_numpy(data.allowed(variable, rows)),
                torch.from_numpy(data.states[variable, rows]).long(),
                torch.from_numpy(data.weights[rows]),
            )
            if variable in data.inputs:  # the network cannot be kept from any earlier variable
                own[:] = np.arange(len(own)) == 1
            for place, expert in enumerate(self.experts, 1):
                if own[place] < MIN_EXPERT_WEIGHT:
                    own[0], own[place] = own[0] + own[place], 0
                else:
                    kept |= expert.fitted[variable]
            sampler.observe(variable, data.states[variable, held])
        return kept | {STORED_WEIGHTS: expert_weights}


def fit_expert_weights(logits: Tensor, allowed: Tensor, answers: Tensor, weights: Tensor) -> Tensor:
    """Minimise -sum of weights x log p(answer) + PRIOR_PRECISION / 2 x |a - prior|^2 over a.

    By Newton's method, in steps of at most 0.3. Logits are experts by states by rows.
    """
    found = prior = torch.tensor([NETWORK_PRIOR, *(prior for _, _, prior in EXPERTS)])
    logits = logits - logits.gather(1, answers.expand(len(logits), 1, -1))
    for _ in range(8):
        pooled = torch.tensordot(found, logits, 1).masked_fill_(~allowed, -torch.inf).softmax(0)
        terms = logits * pooled
        means = terms.sum(1)
        hessian = (terms * weights).flatten(1) @ logits.flatten(1).T - (means * weights) @ means.T
        gradient = means @ weights + PRIOR_PRECISION * (found - prior)
        step = torch.linalg.solve(hessian + PRIOR_PRECISION * torch.eye(len(found)), gradient)
        found = (found - step / max(1.0, float(step.abs().max()) / 0.3)).clamp_(0, 2)
        if step.abs().max() < 0.01:
            break
    return found


class Mixture(Made):
    Settings, trainer_class, sampler_class = MixtureSettings, MixtureTrainer, MixtureSampler
    search_space: ClassVar[SearchSpace] = {**Made.search_space, **Cart.search_space}
