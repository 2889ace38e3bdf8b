"""The device, number format and matrix product that are fastest on this machine."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from raysynth.errors import InputError

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "bfloat16"]


def pick_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("setting device: torch sees no CUDA device on this machine")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


class Hardware(NamedTuple):
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def pick(cls, device: Device, precision: Precision) -> "Hardware":
        """By default, bfloat16 only where it is native: emulated, it is slower than float32."""
        chosen = pick_device(device)
        if precision != "auto":
            return cls(chosen, getattr(torch, precision))
        if chosen.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
        return cls(chosen, torch.bfloat16 if native else torch.float32)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, self.dtype)


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right. In float32 with AVX-512, oneDNN is up to twice as fast as torch's default."""
    if _suits_onednn(left, right):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return left @ right


def add_product_(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if _suits_onednn(left, right):
        return total.add_(product(left, right))
    return total.addmm_(left, right)


def thin_product(left: Tensor, right: Tensor) -> Tensor:
    """For thin float32 slices, whose shapes keep changing: oneDNN would compile each anew."""
    # On AMD processors, numpy's product is nearly twice as fast as torch's.
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        left.dtype == torch.float32
        and left.is_cpu
        and min(*left.shape, right.shape[1]) >= 16
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkl.is_available()
    )
