"""MADE: an autoregressive masked network (Germain, Gregor, Murray and Larochelle, 2015).

One pass gives p(x_v | x_1 ... x_v-1) for every variable v. Each hidden unit has a *degree*, the
last variable that it may see, and masks on the matrices cut every other connection:

    first  = relu(W1 (features(x) - their means) + b1)
    second = relu(W2 first + b2)
    logits = features' W3 (first + second) + state bias
    loss   = -mean over rows of weight x sum over v of log softmax(logits of v)[x_v]

Each softmax is over the states that the rules allow in that row. Training is by AdamW with dropout,
and stops early on the held-out households. Tensors are units by batch.
"""

from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from scipy.sparse import block_diag, csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from raysynth.encoding.encoder import Encoder
from raysynth.generators import base
from raysynth.generators.base import Arrays, ProcessGroup, Range, Rng, SearchSpace, State
from raysynth.generators.features import midranks, state_features
from raysynth.generators.nn.hardware import Hardware, pick_device, thin_product
from raysynth.generators.nn.parameters import Parameters, initial_layer
from raysynth.generators.nn.softmaxes import Softmaxes
from raysynth.generators.nn.triangular import BlockTriangular
from raysynth.generators.sequential import SequentialGenerator, SequentialSettings, TrainingRows

LAYERS = ("first", "first_bias", "second", "second_bias", "output")
FORBIDDEN_LOGIT = -1e4  # added for a state that the rules forbid
REFERENCE_ROWS = 10_000
MIN_GAIN = 1e-3  # an epoch that lowers the held-out loss by a smaller share counts as no gain
# These bound the memory or the work of one pass, not the model.
ROWS_AT_ONCE, UNITS_AT_ONCE, FLAGS_AT_ONCE = 1_024, 32, 50_000_000


class MadeSettings(SequentialSettings):
    epochs: int = Field(40, ge=1)
    patience: int = Field(2, ge=1)  # epochs without gain on the held-out households
    batch_size: int = Field(256, ge=2, le=65_536)
    width: int = Field(384, ge=1, le=16_384)
    learning_rate: float = Field(7e-3, gt=0)
    # At REFERENCE_ROWS. The odds of dropout, and the decay, go as rows^-0.4 down to 2,000 rows.
    dropout: float = Field(0.38, ge=0, le=0.9)
    decay: float = Field(0.55, ge=0)


class Layout:
    """Where each variable lies among the features, and among the states of the softmaxes."""

    def __init__(self, encoders: list[Encoder]) -> None:
        self.encoders, self.features = encoders, [state_features(one) for one in encoders]
        self.starts = np.cumsum([0, *(features.shape[1] for features in self.features)])
        self.softmaxes = Softmaxes([encoder.size for encoder in encoders])
        # Sorts the states from the variables' order into the softmaxes' order.
        order = np.argsort(np.repeat(self.softmaxes.starts, self.softmaxes.sizes), kind="stable")
        self.matrix = csr_array(block_diag(self.features, format="csr"))[order]  # states x features
        self.shares = np.concatenate([encoder.shares for encoder in encoders])[order]
        self.means = (self.shares @ self.matrix).astype(np.float32)

    def span(self, variable: int) -> slice:
        return slice(self.starts[variable], self.starts[variable + 1])

    def masks(self, degrees: np.ndarray) -> Arrays:
        variables = np.repeat(np.arange(len(self.features)), np.diff(self.starts))  # by feature
        return {
            "first": degrees[:, None] >= variables,
            "second": degrees[:, None] >= degrees,
            "output": variables[:, None] > degrees,
        }


class SparseMatrix:
    """A fixed sparse matrix to multiply by, on any device and in any number format."""

    def __init__(self, matrix: csr_array, hardware: Hardware) -> None:
        self.columns = torch.tensor(matrix.indices, dtype=torch.int64, device=hardware.device)
        self.starts = torch.tensor(matrix.indptr[:-1], dtype=torch.int64, device=hardware.device)
        self.values = torch.tensor(matrix.data, dtype=hardware.dtype, device=hardware.device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values
        )


class MaskedNetwork:
    """The forward and backward pass. Masked entries of the matrices are zero, and stay so."""

    def __init__(self, layout: Layout, masks: Arrays, hardware: Hardware) -> None:
        self.first, self.second, self.output = (
            BlockTriangular(masks[name]) for name in ("first", "second", "output")
        )
        self.to_states = SparseMatrix(layout.matrix, hardware)
        self.to_features = SparseMatrix(csr_array(layout.matrix.T), hardware)
        self.means = hardware.tensor(layout.means)[:, None]

    def forward(self, values: State, hot: Tensor, kept: Tensor | None) -> list[Tensor]:
        """The logits, then the activations, from one-hot states. `kept` holds dropout's factors."""
        inputs = (self.to_features @ hot).sub_(self.means)
        first = (
            self.first.times(values["first"], inputs).add_(values["first_bias"][:, None]).relu_()
        )
        if kept is not None:
            first *= kept[0]
        second = (
            self.second.times(values["second"], first).add_(values["second_bias"][:, None]).relu_()
        )
        if kept is not None:
            second *= kept[1]
        hidden = first + second
        outputs = self.output.times(values["output"], hidden)
        logits = (self.to_states @ outputs).add_(values["state_bias"][:, None])
        return [logits, inputs, first, second, hidden]

    def backward(self, values: State, layers: list[Tensor], kept: Tensor, top: Tensor) -> State:
        """The gradient in each parameter before masking, from `top`, that in the logits."""
        inputs, first, second, hidden = layers
        relu_backward = torch.ops.aten.threshold_backward
        in_outputs = self.to_features @ top
        in_hidden = self.output.add_transposed_(
            torch.zeros_like(hidden), values["output"], in_outputs
        )
        in_second = relu_backward(in_hidden * kept[1], second, 0)
        self.second.add_transposed_(in_hidden, values["second"], in_second)
        in_first = relu_backward(in_hidden.mul_(kept[0]), first, 0)
        return {
            "state_bias": top.sum(1),
            "output": self.output.outer(in_outputs, hidden),
            "second": self.second.outer(in_second, first),
            "second_bias": in_second.sum(1),
            "first": self.first.outer(in_first, inputs),
            "first_bias": in_first.sum(1),
        }


class MadeTrainer(base.Trainer):
    settings: MadeSettings
    data: TrainingRows

    def __init__(self, generator: "Made", data: TrainingRows, group: ProcessGroup, rng: Rng):
        super().__init__(generator, data, group, rng)
        settings, layout = self.settings, generator.layout
        self.layout, self.epochs = layout, settings.epochs
        self.hardware = Hardware.pick(settings.device, settings.precision)
        self.tensor = self.hardware.tensor
        # The output matrix starts at zero, so the network starts from each variable's margin.
        masks = layout.masks(degrees := self._choose_degrees())
        initial = {name: np.zeros(mask.shape, dtype=np.float32) for name, mask in masks.items()}
        for name in ("first", "second"):
            outputs, inputs = masks[name].shape
            initial[name], initial[f"{name}_bias"] = initial_layer(inputs, outputs, rng)
        self._start_from(initial | {"state_bias": np.log(layout.shares)}, degrees)
        self.record = torch.tensor([np.inf, 0], dtype=torch.float64)  # best loss, epochs since
        self.hot_units = (data.states + layout.softmaxes.starts[:, None]).T.astype(np.int32)
        self.forbidden = self._pack_forbidden()
        scale = (REFERENCE_ROWS / max(len(data.weights), REFERENCE_ROWS / 5)) ** 0.4
        self.keep_rate = 1 / (1 + scale * settings.dropout / (1 - settings.dropout))
        self.decay = scale * settings.decay

    def _choose_degrees(self) -> np.ndarray:
        """Give more units to the place before a variable that has many states and free rows."""
        need = [
            np.sqrt(len(self.data.free_rows(variable, held=False))) * np.log(encoder.size)
            for variable, encoder in enumerate(self.data.encoders)
        ][1:]
        bounds = np.cumsum(np.add(need, 1e-9))
        points = (np.arange(self.settings.width) + 0.5) / self.settings.width
        return np.searchsorted(bounds, points**1.3 * bounds[-1])  # the power favours low degrees

    def _start_from(self, arrays: Arrays, degrees: np.ndarray) -> None:
        self.degrees, masks = degrees, self.layout.masks(degrees)
        masked = {name: array * masks.get(name, 1) for name, array in arrays.items()}
        self.network = MaskedNetwork(self.layout, masks, self.hardware)
        self.parameters = Parameters(masked, self.hardware)
        self.masks = {name: self.tensor(mask) for name, mask in masks.items()}
        self.average, self.best = self.parameters.flat.clone(), self.parameters.flat.clone()

    def _pack_forbidden(self) -> np.ndarray:
        """For each row, a bit for each state that the rules forbid, in the softmaxes' order."""
        count, softmaxes, parts = len(self.data.weights), self.layout.softmaxes, []
        for rows in np.array_split(np.arange(count), 1 + count * softmaxes.width // FLAGS_AT_ONCE):
            flags = np.hstack([self.data.allowed(v, rows).T for v in np.argsort(softmaxes.starts)])
            parts.append(np.packbits(~flags, axis=1))
        return np.concatenate(parts)

    def _predict(self, values: State, rows: np.ndarray, kept: Tensor | None) -> list[Tensor]:
        """Each row's loss, the probabilities, the true states one-hot, and the activations."""
        units = torch.from_numpy(self.hot_units[rows].T).to(self.hardware.device, torch.int64)
        width = self.layout.softmaxes.width
        hot = self.network.means.new_zeros(width, len(rows)).scatter_(0, units, 1.0)
        outputs, *layers = self.network.forward(values, hot, kept)
        # Unpacks the bits. A forbidden state gets 1 to 128, any of which rules it out.
        octets = np.ascontiguousarray(self.forbidden[rows].T)[:, None]
        bits = (octets & (128 >> np.arange(8, dtype=np.uint8))[:, None]).reshape(-1, len(rows))
        outputs.add_(self.tensor(bits[:width]), alpha=FORBIDDEN_LOGIT)
        self.layout.softmaxes.apply_(outputs)
        losses = -outputs.gather(0, units).float().clamp_(min=1e-30).log_().sum(0)
        return [losses, outputs, hot, *layers]

    def gradient(self, batch: np.ndarray, rng: Rng) -> Tensor:
        """Set this worker's part of the batch's gradient, and return its part of the loss."""
        shard, rate, values = self.group.shard(len(batch)), self.keep_rate, self.parameters.values
        shares = self.tensor((self.data.weights[batch] / len(batch))[shard])
        shape = 2, self.settings.width, len(batch)  # dropout takes a random byte for each unit
        draws = np.frombuffer(rng.bytes(int(np.prod(shape))), np.uint8).reshape(shape)
        kept = self.tensor((draws[..., shard] < 256 * rate).view(np.uint8)).div_(rate)
        losses, probabilities, hot, *layers = self._predict(values, batch[shard], kept)
        top = probabilities.sub_(hot).mul_(shares)
        for name, gradient in self.network.backward(values, layers, kept, top).items():
            masked = gradient.mul_(self.masks[name]) if name in self.masks else gradient
            self.parameters.gradients[name].copy_(masked)
        return losses @ shares.float()

    def epoch(self, index: int, rng: Rng) -> dict[str, float]:
        rows = rng.permutation(np.flatnonzero(~self.data.held))
        batches = np.array_split(rows, max(1, round(len(rows) / self.settings.batch_size)))
        total = torch.zeros((), device=self.hardware.device)
        for step, batch in enumerate(batches, index * len(batches) + 1):
            total += self.gradient(batch, rng)
            self.group.all_reduce(self.parameters.gradient)
            rate = self.settings.learning_rate * min(1, step / 10)  # a linear warm-up
            self.parameters.adam(rate, (0.9, 0.99), self.decay)
            # What is validated and stored is the average of about the last fifth of all steps.
            self.average.lerp_(self.parameters.flat, 5 / (step + 4))
        self.group.all_reduce(total)
        held_loss = self._held_loss()
        gain = float(self.record[0]) - held_loss
        if gain > 0:
            self.best.copy_(self.average)
            self.record[0] = held_loss
        self.record[1] = 0 if gain > MIN_GAIN * held_loss else self.record[1] + 1
        return {"loss": float(total) / len(batches), "held_out_loss": held_loss}

    def _held_loss(self) -> float:
        held = np.flatnonzero(self.data.held)
        values = self.parameters.named(self.average.to(self.hardware.dtype))
        parts = np.array_split(held, 1 + len(held) // ROWS_AT_ONCE)
        losses = torch.cat([self._predict(values, rows, None)[0] for rows in parts])
        return float(np.average(losses.cpu().numpy(), weights=self.data.weights[held]))

    def stopped(self) -> bool:
        return bool(self.record[1] >= self.settings.patience)

    def state(self) -> State:
        own = {"average": self.average, "best": self.best, "record": self.record}
        return self.parameters.state("network") | own

    def refresh(self) -> None:
        self.parameters.refresh()

    def arrays(self) -> Arrays:
        return self.parameters.arrays(self.best) | {"degrees": self.degrees}

    def warm_start(self, encoders: list[Encoder], arrays: Arrays) -> None:
        """Take over the parameters of each variable that is in both waves.

        Only this wave's states have a place, so nothing is kept of one that has become rare.
        """
        if len(arrays["degrees"]) != self.settings.width:
            return
        layout, before = self.layout, Layout(encoders)
        fresh = self.parameters.arrays(self.parameters.flat)
        new = {name: arrays[name] for name in ("first_bias", "second", "second_bias")}
        new |= {name: np.zeros_like(fresh[name]) for name in ("first", "output")}
        new["state_bias"] = fresh["state_bias"]
        places = {encoder.name: place for place, encoder in enumerate(encoders)}
        moved_to = np.zeros(len(encoders), dtype=int)  # each earlier variable's new place
        for variable, encoder in enumerate(layout.encoders):
            if (place := places.get(encoder.name)) is None:
                continue
            moved_to[place], states = variable, _earlier_states(encoder, encoders[place])
            # Least squares writes the earlier features of these states in terms of today's.
            features = before.features[place].toarray()[states] * (states >= 0)[:, None]
            mapping = np.linalg.lstsq(layout.features[variable].toarray(), features, rcond=1e-3)[0]
            ours, theirs = layout.span(variable), before.span(place)
            new["first"][:, ours] = arrays["first"][:, theirs] @ mapping.T
            new["output"][ours] = mapping @ arrays["output"][theirs]
            units = before.softmaxes.span(place)
            learned = arrays["state_bias"][units] - np.log(before.shares[units])
            new["state_bias"][layout.softmaxes.span(variable)] += learned[states] * (states >= 0)
        # A unit sees up to the same variable as before, and units stay sorted by degree.
        degrees = np.maximum.accumulate(moved_to)[arrays["degrees"]]
        self._start_from(new, np.minimum(degrees, max(0, len(layout.encoders) - 2)))


def _earlier_states(encoder: Encoder, earlier: Encoder) -> np.ndarray:
    """Each state's match in the earlier wave, or -1. Bins are matched by rank, as prices move."""
    known = {label: state for state, label in enumerate(earlier.labels)}
    states = np.array([known.get(label, -1) for label in encoder.labels] + [-1] * len(encoder.bins))
    for sign in (-1, 0, 1):
        ours, theirs = (
            len(one.labels) + np.flatnonzero(np.sign(one.ranges.sum(axis=0)) == sign)
            for one in (encoder, earlier)
        )
        if len(ours) and len(theirs):
            ranks, before = midranks(encoder, ours), np.array(earlier.shares)[theirs]
            states[ours] = theirs[np.searchsorted(np.cumsum(before) / before.sum(), ranks)]
    return states


class MadeSampler(base.ConditionalSampler):
    """Computes each hidden unit once, as soon as the variables that it sees are drawn."""

    def __init__(self, generator: "Made", arrays: Arrays, count: int, rng: Rng) -> None:
        self.layout, self.device = generator.layout, pick_device(generator.settings.device)
        self.values = {name: torch.tensor(arrays[name], device=self.device) for name in LAYERS}
        self.state_bias = torch.tensor(arrays["state_bias"])
        # Units are sorted by degree, so variable v reads the first `ready[v]` of them.
        self.ready = np.searchsorted(arrays["degrees"], np.arange(len(self.layout.starts)))
        self.inputs = self.values["first"].new_empty(self.layout.starts[-1], count)
        self.first, self.hidden = self.inputs.new_empty(2, len(arrays["degrees"]), count)
        # The units of `block` hold partial sums: over `summed` inputs, and over earlier units.
        self.block, self.summed = slice(0, 0), 0

    def logits(self, variable: int, rows: np.ndarray) -> Tensor:
        layout, units = self.layout, self.ready[variable]
        matrix = self.values["output"][layout.span(variable), :units]
        outputs = thin_product(matrix, self.hidden[:units]).cpu()
        if len(rows) < outputs.shape[1]:
            outputs = torch.from_numpy(outputs.numpy().take(rows, axis=1))
        to_states = SparseMatrix(layout.features[variable], Hardware(outputs.device, outputs.dtype))
        return (to_states @ outputs).add_(self.state_bias[layout.softmaxes.span(variable), None])

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        return exponentiate_(self.logits(variable, rows))

    def observe(self, variable: int, states: np.ndarray) -> None:
        values, span = self.values, self.layout.span(variable)
        centred = self.layout.features[variable].T.toarray() - self.layout.means[span, None]
        self.inputs[span] = torch.from_numpy(centred.take(states, axis=1))
        old, new = self.ready[variable : variable + 2]
        if new > self.block.stop:
            self._start_block(slice(old, max(new, old + UNITS_AT_ONCE)), span.stop)
        if new > old:
            inputs, units = slice(self.summed, span.stop), slice(self.block.start, new)
            first, second = self.first[old:new], self.hidden[old:new]
            first.add_(thin_product(values["first"][old:new, inputs], self.inputs[inputs]))
            first.relu_()
            second.add_(thin_product(values["second"][old:new, units], self.first[units]))
            second.relu_().add_(first)

    def _start_block(self, units: slice, known_inputs: int) -> None:
        """Sum what is known for the next few variables' units, in one product for each layer."""
        self.block, self.summed = units, known_inputs
        for layer, known, sums in (
            ("first", self.inputs[:known_inputs], self.first),
            ("second", self.first[: units.start], self.hidden),
        ):
            products = thin_product(self.values[layer][units, : len(known)], known)
            torch.add(products, self.values[f"{layer}_bias"][units, None], out=sums[units])

    def select(self, rows: np.ndarray) -> None:
        index = torch.from_numpy(rows).to(self.device)
        self.inputs, self.first, self.hidden = (
            part.index_select(1, index) for part in (self.inputs, self.first, self.hidden)
        )


def exponentiate_(logits: Tensor) -> np.ndarray:
    """Probabilities up to a factor. exp2 is faster than exp; the floor avoids slow subnormals."""
    return logits.sub_(logits.amax(0)).mul_(1 / np.log(2)).clamp_(min=-60).exp2_().numpy()


class Made(SequentialGenerator):
    Settings: ClassVar[type[MadeSettings]] = MadeSettings
    trainer_class: ClassVar[type[MadeTrainer]] = MadeTrainer
    sampler_class: ClassVar[type[base.ConditionalSampler]] = MadeSampler
    search_space: ClassVar[SearchSpace] = {
        "width": [256, 384, 512],
        "learning_rate": Range(3e-3, 1e-2),
        "dropout": Range(0.15, 0.5),
        "decay": Range(0.2, 1.2),
    }

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.encoders)
