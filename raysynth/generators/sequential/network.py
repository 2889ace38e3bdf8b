"""A masked network, in which each variable's outputs see only the variables before it.

Tensors are units by batch. Every hidden unit has a degree: the last variable that it may see.
"""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.sparse import block_diag, csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from raysynth.encoding.encoder import Encoder
from raysynth.generators.base import ModelSettings
from raysynth.generators.neural.hardware import add_product_, pick_device, product, thin_product
from raysynth.generators.neural.softmaxes import Softmaxes
from raysynth.generators.sequential.features import state_features

LAYERS = ("first", "first_bias", "second", "second_bias", "output")
UNITS_AT_ONCE = 32


class SparseMatrix:
    """A fixed sparse matrix to multiply by, on any device and in any number format."""

    def __init__(self, matrix: csr_array, device: torch.device, dtype: torch.dtype) -> None:
        self.columns = torch.tensor(matrix.indices, dtype=torch.int64, device=device)
        self.starts = torch.tensor(matrix.indptr[:-1], dtype=torch.int64, device=device)
        self.values = torch.tensor(matrix.data, dtype=dtype, device=device)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return embedding_bag(
            self.columns, dense, self.starts, mode="sum", per_sample_weights=self.values
        )


class Layout:
    """Where each variable lies among the features, and among the states of the softmaxes."""

    def __init__(self, encoders: list[Encoder]) -> None:
        self.features = [state_features(encoder) for encoder in encoders]
        self.starts = np.cumsum([0, *(features.shape[1] for features in self.features)])
        self.owner = np.repeat(np.arange(len(encoders)), np.diff(self.starts))
        self.softmaxes = Softmaxes([encoder.size for encoder in encoders])
        places = np.concatenate(
            [
                start + np.arange(e.size)
                for start, e in zip(self.softmaxes.starts, encoders, strict=True)
            ]
        )
        self.order = np.argsort(places)  # for each place in the softmaxes, the state in it
        self.matrix = csr_array(block_diag(self.features, format="csr"))[self.order]
        self.shares = np.concatenate([encoder.shares for encoder in encoders])[self.order]
        self.means = (self.shares @ self.matrix).astype(np.float32)

    def masks(self, degrees: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "first": degrees[:, None] >= self.owner,
            "second": degrees[:, None] >= degrees,
            "output": self.owner[:, None] > degrees,
        }


class MaskedNetwork:
    """Two ReLU layers, the second residual."""

    def __init__(self, layout: Layout, device: torch.device, dtype: torch.dtype) -> None:
        self.softmaxes = layout.softmaxes
        self.to_states = SparseMatrix(layout.matrix, device, dtype)
        self.to_features = SparseMatrix(csr_array(layout.matrix.T), device, dtype)
        self.means = torch.tensor(layout.means, dtype=dtype, device=device)[:, None]

    def forward(
        self, values: Mapping[str, Tensor], hot: Tensor, kept: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Logits and activations, from one-hot states. `kept` holds the dropout factors."""
        inputs = (self.to_features @ hot).sub_(self.means)
        first = product(values["first"], inputs).add_(values["first_bias"][:, None]).relu_()
        if kept is not None:
            first *= kept[0]
        second = product(values["second"], first).add_(values["second_bias"][:, None]).relu_()
        if kept is not None:
            second *= kept[1]
        hidden = first + second
        outputs = product(values["output"], hidden)
        logits = (self.to_states @ outputs).add_(values["state_bias"][:, None])
        return logits, [inputs, first, second, hidden]

    def backward(
        self,
        values: Mapping[str, Tensor],
        activations: list[Tensor],
        kept: Tensor,
        top: Tensor,
    ) -> dict[str, Tensor]:
        """The gradient in each parameter, from that in the logits, before the masks."""
        inputs, first, second, hidden = activations
        outputs = self.to_features @ top
        in_hidden = product(values["output"].T, outputs)
        in_second = _where_active(in_hidden * kept[1], second)
        in_first = _where_active(
            add_product_(in_hidden, values["second"].T, in_second).mul_(kept[0]), first
        )
        return {
            "state_bias": top.sum(1),
            "output": product(outputs, hidden.T),
            "second": product(in_second, first.T),
            "second_bias": in_second.sum(1),
            "first": product(in_first, inputs.T),
            "first_bias": in_first.sum(1),
        }


def _where_active(gradient: Tensor, activation: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward(gradient, activation, 0)


class NetworkDraft:
    """Works out each hidden unit once, as soon as the variables that it sees are drawn."""

    def __init__(
        self, layout: Layout, arrays: Mapping[str, np.ndarray], rows: int, settings: ModelSettings
    ) -> None:
        self.layout, self.device = layout, pick_device(settings.device)
        self.values = {name: torch.tensor(arrays[name], device=self.device) for name in LAYERS}
        self.state_bias = torch.tensor(arrays["state_bias"])
        self.ready = np.searchsorted(arrays["degrees"], np.arange(len(layout.starts)))
        self.inputs = self.values["first"].new_empty(layout.starts[-1], rows)
        self.first, self.hidden = self.inputs.new_empty(2, len(arrays["degrees"]), rows)
        # These units hold their sums over the first `summed` inputs, and over the units before.
        self.begun, self.summed = slice(0, 0), 0

    def logits(self, variable: int, rows: np.ndarray) -> Tensor:
        values, (start, end) = self.values, self.layout.starts[variable : variable + 2]
        units = self.ready[variable]
        outputs = thin_product(values["output"][start:end, :units], self.hidden[:units]).cpu()
        if len(rows) < outputs.shape[1]:
            outputs = torch.from_numpy(outputs.numpy().take(rows, axis=1))
        spread = SparseMatrix(self.layout.features[variable], outputs.device, outputs.dtype)
        return (spread @ outputs).add_(self.state_bias[self.layout.softmaxes.span(variable), None])

    def probabilities(self, variable: int, rows: np.ndarray) -> np.ndarray:
        return odds_from(self.logits(variable, rows))

    def observe(self, variable: int, states: np.ndarray) -> None:
        values, (start, end) = self.values, self.layout.starts[variable : variable + 2]
        table = self.layout.features[variable].T.toarray() - self.layout.means[start:end, None]
        self.inputs[start:end] = torch.from_numpy(table.take(states, axis=1))
        old, new = self.ready[variable : variable + 2]
        if new > self.begun.stop:
            self._begin(slice(old, max(new, old + UNITS_AT_ONCE)), end)
        if new > old:
            inputs, units = slice(self.summed, end), slice(self.begun.start, new)
            first, second = self.first[old:new], self.hidden[old:new]
            first.add_(thin_product(values["first"][old:new, inputs], self.inputs[inputs])).relu_()
            second.add_(thin_product(values["second"][old:new, units], self.first[units]))
            second.relu_().add_(first)

    def select(self, rows: np.ndarray) -> None:
        index = torch.from_numpy(rows).to(self.device)
        self.inputs, self.first, self.hidden = (
            part.index_select(1, index) for part in (self.inputs, self.first, self.hidden)
        )

    def _begin(self, units: slice, end: int) -> None:
        """One pass over what is known serves the units of the next few variables."""
        self.begun, self.summed = units, end
        for layer, known, sums in (
            ("first", self.inputs[:end], self.first),
            ("second", self.first[: units.start], self.hidden),
        ):
            bias, slopes = self.values[f"{layer}_bias"], self.values[layer]
            products = thin_product(slopes[units, : len(known)], known)
            torch.add(products, bias[units, None], out=sums[units])


def odds_from(logits: Tensor) -> np.ndarray:
    # exp2 is several times faster than exp; the floor avoids slow subnormal numbers.
    return logits.sub_(logits.amax(0)).mul_(1 / np.log(2)).clamp_(min=-60).exp2_().numpy()
