"""The device, number format and matrix product that are fastest on this machine."""

from typing import Literal

import torch
from torch import Tensor

from raysynth.errors import InputError

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "bfloat16"]


def pick_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("setting device: torch sees no CUDA device on this machine")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def pick_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """bfloat16 only where the processor has it natively: emulated, it is slower than float32."""
    if precision != "auto":
        return getattr(torch, precision)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right. In float32 on x86, oneDNN is up to twice as fast as torch's default."""
    if _suits_onednn(left, right):
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return left @ right


def add_product_(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if _suits_onednn(left, right):
        return total.add_(product(left, right))
    return total.addmm_(left, right)


def thin_product(left: Tensor, right: Tensor) -> Tensor:
    """left @ right in float32, for ever new shapes, each of which oneDNN would compile.

    On AMD processors, numpy's is nearly twice as fast as torch's.
    """
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        left.dtype == torch.float32
        and left.is_cpu
        and min(*left.shape, right.shape[1]) >= 16
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkl.is_available()
    )
