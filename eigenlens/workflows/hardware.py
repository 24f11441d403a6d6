"""Defaults that depend on the machine."""

import torch

from eigenlens.core.errors import require

_PRECISIONS = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}


def choose_precision(asked: object = None, accelerator: object = "auto") -> str:
    """By default, mixed precision where the hardware has instructions for it; elsewhere it is slower."""
    if asked is not None:
        precision, allowed = _PRECISIONS.get(str(asked), str(asked)), _PRECISIONS.values()
        require(precision in allowed, f"trainer.precision must be one of {', '.join(allowed)}, not {asked}.")
        return precision
    if accelerator != "cpu" and torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if torch.cpu._is_avx512_bf16_supported() else "32-true"
