"""Algorithm 2 in ordinary PyTorch: the yardstick for the fast step's speed and gradients."""

from itertools import pairwise

import torch
from torch import nn


def perceptron(widths, slope):
    layers = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(slope)]
    return nn.Sequential(*layers[:-1])


def elastic_net(network, lasso, ridge):
    matrices = [layer.weight for layer in network if isinstance(layer, nn.Linear)]
    return sum(lasso * matrix.abs().sum() + ridge * matrix.square().sum() for matrix in matrices)


class PlainWganGp:
    def __init__(self, settings, softmax_sizes, rows, weights):
        """`rows` are encoded: the softmaxes' units in order, then the numbers."""
        self.settings, self.rows, self.weights = settings, rows, weights
        width = rows.shape[1]
        self.sizes = [*softmax_sizes, width - sum(softmax_sizes)]
        layers, slope = settings.layers, settings.slope
        generator_widths = [settings.noise_size, *[settings.generator_width] * layers, width]
        self.generator = perceptron(generator_widths, slope).to(rows.device)
        self.critic = perceptron([width, *[settings.critic_width] * layers, 1], slope).to(
            rows.device
        )
        adam = {"lr": settings.learning_rate, "betas": (settings.beta1, settings.beta2)}
        self.generator_adam = torch.optim.Adam(self.generator.parameters(), **adam)
        self.critic_adam = torch.optim.Adam(self.critic.parameters(), **adam)

    def generate(self, noise):
        *logits, numbers = self.generator(noise).split(self.sizes, dim=1)
        if self.settings.numbers == "normal":
            numbers = numbers.sigmoid()
        else:
            numbers = nn.functional.leaky_relu(numbers, self.settings.slope)
        return torch.cat([*(part.softmax(dim=1) for part in logits), numbers], dim=1)

    def critic_loss(self, real, noise, mix):
        with torch.no_grad():
            fake = self.generate(noise)
        between = (mix * real + (1 - mix) * fake).requires_grad_()
        (gradient,) = torch.autograd.grad(self.critic(between).sum(), between, create_graph=True)
        penalty = self.settings.penalty * (gradient.norm(dim=1) - 1).square().mean()
        return self.critic(fake).mean() - self.critic(real).mean() + penalty

    def generator_loss(self, noise):
        return -self.critic(self.generate(noise)).mean()

    def step(self):
        settings, size, device = self.settings, self.settings.batch_size, self.rows.device
        for _ in range(settings.critic_steps):
            real = self.rows[torch.multinomial(self.weights, size, replacement=True)]
            noise = torch.randn(size, settings.noise_size, device=device)
            loss = self.critic_loss(real, noise, torch.rand(size, 1, device=device))
            self.critic_adam.zero_grad()
            (
                loss + elastic_net(self.critic, settings.critic_lasso, settings.critic_ridge)
            ).backward()
            self.critic_adam.step()
        loss = self.generator_loss(torch.randn(size, settings.noise_size, device=device))
        loss += elastic_net(self.generator, settings.generator_lasso, settings.generator_ridge)
        self.generator_adam.zero_grad()
        loss.backward(inputs=list(self.generator.parameters()))
        self.generator_adam.step()
