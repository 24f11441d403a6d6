"""Defaults that depend on the machine."""

import torch


def fast_precision(accelerator: object = "auto") -> str:
    """Mixed precision where the hardware has instructions for it, since elsewhere it is slower."""
    if accelerator != "cpu" and torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"
