"""The written-out losses and gradients against autograd on the papers' own formulas."""

from functools import cache

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy, leaky_relu

from raysynth.generators import GENERATORS, generator_class
from raysynth.generators.base import ProcessGroup
from raysynth.generators.nn.hardware import Hardware
from raysynth.generators.nn.parameters import Parameters
from raysynth.preprocess.pipeline import EncodingSettings, preprocess

BATCH = 64
GANS = [
    ("wgan-gp", {}),
    ("wgan-gp", {"straight_through": False, "layers": 3, "numbers": "linear"}),
    ("wgan-gp", {"numbers": "linear", "layers": 1}),
    ("wgan-qt", {}),
    ("wgan-cp", {}),
    ("wgan-cp", {"weighting": "loss"}),
    ("gan", {}),
]

BATCHED = [n for n in GENERATORS if "batch_size" in generator_class(n).Settings.valid_names()]


def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="module")
def trainer(labour_survey):
    @cache
    def encoded(sequential):
        return preprocess(labour_survey, EncodingSettings(), sequential, rng())[:2]

    def make(name, group=None, **settings):
        kind = generator_class(name)
        chosen = kind.Settings.parse(
            {"batch_size": BATCH, "precision": "float32", "device": "cpu"} | settings
        )
        table, constraints = encoded(kind.sequential)
        return kind(chosen, table.graph.encoders).trainer(
            table, constraints, group or ProcessGroup(), rng()
        )

    return make


def taped(parameters):
    return {
        name: one.clone().requires_grad_()
        for name, one in parameters.named(parameters.flat).items()
    }


def perceptron(values, inputs, slope):
    for layer in range(len(values) // 2):
        inputs = leaky_relu(inputs, slope) if layer else inputs
        inputs = inputs @ values[f"matrix{layer}"].T + values[f"bias{layer}"]
    return inputs


def generate(one, values, noise, gumbels=0):
    outputs, softmaxes = perceptron(values, noise, one.settings.slope), one.heads.softmaxes
    logits, numbers = outputs[:, : softmaxes.width], outputs[:, softmaxes.width :]
    parts = (logits + gumbels).split(sorted(softmaxes.sizes.tolist()), dim=1)
    numbers = (
        numbers.sigmoid()
        if one.settings.numbers == "normal"
        else leaky_relu(numbers, one.settings.slope)
    )
    return torch.cat([*(part.softmax(1) for part in parts), numbers], dim=1)


def assert_gradients(parameters, values, loss, tolerance=1e-4):
    expected = torch.autograd.grad(loss, list(values.values()), retain_graph=True)
    expected = torch.cat([gradient.flatten() for gradient in expected])
    assert (parameters.gradient - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
@pytest.mark.parametrize(("name", "settings"), GANS)
def test_gans(trainer, name, settings, precision, tolerance):
    gan = trainer(name, precision=precision, **settings)
    chosen, noise, real = (
        gan.settings,
        gan.noise(rng()),
        gan.real(rng(), settings.get("weighting", "draws")),
    )
    ours, theirs = taped(gan.generator.parameters), taped(gan.critic.parameters)
    gumbels = gan.gumbel_noise(rng()).T.float() if chosen.straight_through else 0
    fake, rows = generate(gan, ours, noise.float(), gumbels), real.rows.float()
    if chosen.straight_through:
        fake = fake + (gan.generate(noise, rng())[0].T - fake).detach()

    def critic(inputs):
        return perceptron(theirs, inputs, chosen.slope)

    if name == "gan":
        ones = torch.ones(BATCH, 1)
        critic_loss = binary_cross_entropy(critic(rows).sigmoid(), ones)
        critic_loss += binary_cross_entropy(critic(fake).sigmoid(), 1 - ones)
        generator_loss = binary_cross_entropy(critic(fake).sigmoid(), ones)
    else:
        weights = torch.ones(BATCH)
        if settings.get("weighting") == "loss":
            weights = torch.tensor(gan.weights[rng().integers(len(gan.weights), size=BATCH)])
        critic_loss = critic(fake).mean() - weights.float() @ critic(rows)[:, 0] / weights.sum()
        generator_loss = -critic(fake).mean()
    if name in ("wgan-gp", "wgan-qt"):
        mix = torch.from_numpy(rng().random((BATCH, 1), dtype=np.float32))
        between = mix * rows + (1 - mix) * fake
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        critic_loss = critic_loss + chosen.penalty * (slope.norm(dim=1) - 1).square().mean()
        losses = gan.penalised_gradient(real, gan.generate(noise, rng())[0], rng())
    else:
        losses = gan.critic_gradient(real, gan.generate(noise, rng())[0])
    assert float(sum(losses.values())) == pytest.approx(
        critic_loss.item(), rel=tolerance, abs=tolerance / 10
    )
    assert_gradients(gan.critic.parameters, theirs, critic_loss, tolerance)
    assert float(gan.generator_gradient(noise, rng())) == pytest.approx(
        generator_loss.item(), rel=tolerance, abs=tolerance / 10
    )
    assert_gradients(gan.generator.parameters, ours, generator_loss, tolerance)


def test_straight_through_rows_are_draws_from_the_softmaxes(trainer):
    gan, stream = trainer("gan"), rng()
    noise, softmaxes = 3 * gan.noise(rng()), gan.heads.softmaxes
    rows = torch.stack([gan.generate(noise, stream)[0].T for _ in range(400)])
    rows, probabilities = (
        rows[..., : softmaxes.width],
        generate(gan, taped(gan.generator.parameters), noise),
    )
    assert (rows.sum(2) == len(softmaxes.sizes)).all()
    assert (rows.mean(0) - probabilities[:, : softmaxes.width]).abs().max() < 0.13


def test_clipping_bounds_every_parameter_of_the_critic(trainer):
    gan = trainer("wgan-cp", clip=0.01)
    gan.step(rng())
    assert float(gan.critic.parameters.flat.abs().max()) == pytest.approx(0.01)


@pytest.mark.parametrize("reconstruction", ["squared", "likelihood"])
def test_autoencoder(trainer, reconstruction):
    vae = trainer("vae", numbers="linear", reconstruction=reconstruction)
    real, noise = vae.real(rng()), vae.noise(rng())
    encoder, decoder = taped(vae.partner.parameters), taped(vae.generator.parameters)
    mean, log_variance = perceptron(encoder, real.rows, vae.settings.slope).chunk(2, dim=1)
    outputs = generate(vae, decoder, mean + (0.5 * log_variance).exp() * noise)
    error, width = (real.rows - outputs).square(), vae.heads.softmaxes.width
    if reconstruction == "likelihood":
        error = torch.cat(
            [-real.rows[:, :width] * outputs[:, :width].log(), 100 * error[:, width:]], 1
        )
    divergence = -0.5 * (1 + log_variance - mean**2 - log_variance.exp())
    loss = error.sum(1).mean() + divergence.sum(1).mean()
    assert float(sum(vae.gradient(real, noise).values())) == pytest.approx(loss.item(), rel=1e-4)
    assert_gradients(vae.partner.parameters, encoder, loss)
    assert_gradients(vae.generator.parameters, decoder, loss)


def test_masked_network(trainer):
    one, batch = trainer("autoregressive", dropout=0, width=32), np.arange(BATCH)
    one.epoch(0, rng())  # the output layer starts at zero
    layout, data, values = one.layout, one.data, taped(one.parameters)
    masked = {name: values[name] * mask for name, mask in one.masks.items()}
    features = [torch.tensor(matrix.toarray()) for matrix in layout.features]
    inputs = torch.cat(
        [f[states[batch]] for f, states in zip(features, data.states, strict=True)], 1
    )
    first = (
        (inputs - torch.tensor(layout.means)) @ masked["first"].T + values["first_bias"]
    ).relu()
    hidden = first + (first @ masked["second"].T + values["second_bias"]).relu()
    outputs, loss = (hidden @ masked["output"].T).split([f.shape[1] for f in features], 1), 0
    for variable, states in enumerate(data.states):
        logits = (
            outputs[variable] @ features[variable].T
            + values["state_bias"][layout.softmaxes.span(variable)]
        )
        logits = logits.masked_fill(~torch.tensor(data.allowed(variable, batch).T), -torch.inf)
        log_likelihoods = logits.log_softmax(1)[batch, states[batch]]
        loss -= (torch.tensor(data.weights[batch]) * log_likelihoods).mean()
    assert float(one.gradient(batch, rng())) == pytest.approx(loss.item(), rel=1e-4)
    assert_gradients(one.parameters, values, loss)


def test_adam_with_an_elastic_net_equals_torchs():
    initial = {"matrix": rng().normal(size=(4, 3)), "bias": rng().normal(size=4)}
    parameters = Parameters(initial, Hardware.pick("cpu", "float32"))
    values = taped(parameters)
    adam = torch.optim.Adam(values.values(), lr=0.1, betas=(0.5, 0.9))
    for _ in range(5):
        adam.zero_grad()
        matrix = values["matrix"]
        (
            matrix.sin().sum()
            + values["bias"].sin().sum()
            + 0.3 * matrix.abs().sum()
            + 0.2 * matrix.square().sum()
        ).backward()
        adam.step()
        parameters.gradient.copy_(parameters.flat.cos())
        parameters.add_elastic_net(0.3, 0.2)
        parameters.adam(0.1, (0.5, 0.9))
    torch.testing.assert_close(parameters.values, values, check_stride=False)


@pytest.mark.parametrize("name", BATCHED)
def test_two_workers_add_up_to_the_gradient_of_one(trainer, name):
    class SeenError(Exception):
        pass

    def stop(gradient):
        raise SeenError(gradient)

    def first_gradient(rank, size):
        with pytest.raises(SeenError) as seen:
            trainer(name, ProcessGroup(rank, size, stop)).epoch(0, rng())
        return seen.value.args[0]

    whole = first_gradient(0, 1)
    assert (first_gradient(0, 2) + first_gradient(1, 2) - whole).norm() < 1e-4 * whole.norm()
