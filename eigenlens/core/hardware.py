"""Defaults that depend on the machine."""

import ctypes
import platform
from pathlib import Path

import torch

from eigenlens.core.errors import InputError, require

DTYPES = {"32-true": torch.float32, "16-mixed": torch.float16, "bf16-mixed": torch.bfloat16}
"""Lightning's precisions, and the type in which each multiplies matrices."""
_SHORT = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def precise(tensor: torch.Tensor) -> torch.Tensor:
    """In float64. Apple's GPUs have none, so from there it moves to the CPU."""
    return (tensor.cpu() if tensor.device.type == "mps" else tensor).double()


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks. Getting each from the kernel anew takes a fifth of a CPU's step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**27)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def has_cpu_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def in_cpu_bf16(x: torch.Tensor) -> bool:
    """Whether autocast would multiply it in bf16 on a CPU."""
    return x.is_cpu and torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16


def _best_accelerator() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def choose_precision(asked: object = None, accelerator: object = "auto") -> str:
    """By default, mixed precision where the hardware has instructions for it; elsewhere it is slower."""
    if asked is not None:
        precision = _SHORT.get(str(asked), str(asked))
        require(precision in DTYPES, f"trainer.precision must be one of {', '.join(DTYPES)}, not {asked}.")
        return precision
    if accelerator == "mps":
        return "32-true"
    if accelerator != "cpu" and torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if has_cpu_bf16() else "32-true"


def choose_device(asked: str | torch.device | None = None) -> torch.device:
    """A device as torch names it, or an accelerator as Lightning does. By default a GPU, if there is one."""
    if asked in (None, "auto"):
        asked = _best_accelerator()
    if asked == "gpu":
        asked = "mps" if _best_accelerator() == "mps" else "cuda"
    try:
        device = torch.device(str(asked))
    except RuntimeError as error:
        raise InputError(f"There is no device {asked}. Name cpu, cuda or another of torch's.") from error
    require(device.type != "cuda" or torch.cuda.is_available(), "torch finds no GPU that it can use.")
    return device


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    idle = device.type == "cpu" and not torch.cuda.is_available() and Path("/dev/nvidia0").exists()
    return device.type.upper() + " (this machine has an NVIDIA GPU, but torch cannot use it)" * idle
