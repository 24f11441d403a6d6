"""The backbones of the runs in `stored/`. Their weights depend on no library's random initialisation."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from tests import tiny, tiny_vlms

WRITERS = {"clip": tiny.clip, "blip2": tiny.blip2, "vlm": lambda folder: tiny_vlms.save("smolvlm", folder)}


def backbone(name):
    """Write `clip`, `blip2` or `vlm` into the folder of that name."""
    WRITERS[name](Path(name))
    (path,) = Path(name).glob("*.safetensors")
    weights, rng = load_file(path), np.random.RandomState(0)
    fixed = {
        key: torch.tensor(np.asarray(rng.normal(0, 0.2, weights[key].shape), np.float32))
        for key in sorted(weights)
    }
    save_file(fixed, path, {"format": "pt"})
