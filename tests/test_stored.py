"""What a release stored must open in every later one. Never write the files in `stored/` again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from eigenlens.workflows import Index
from eigenlens.workflows.runs import RunFolder
from tests import tiny

STORED = Path(__file__).parent / "stored"


def fixed_backbone():
    """Its weights depend on no library's random initialisation."""
    tiny.clip(Path("clip"))
    weights, rng = load_file("clip/open_clip_model.safetensors"), np.random.RandomState(0)
    fixed = {
        name: torch.tensor(np.asarray(rng.normal(0, 0.2, weights[name].shape), np.float32))
        for name in sorted(weights)
    }
    save_file(fixed, "clip/open_clip_model.safetensors")


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_stored_run_and_index_give_the_same_answers(run, data, stored):
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    fixed_backbone()
    hits = Index.open("index", flags=["--trainer.precision", "32"]).search(text="a red star")
    assert dict(hits) == pytest.approx(json.loads(Path("hits.json").read_text()), abs=1e-4)
    folder = RunFolder(Path("run"))
    assert folder.settings()["model.hidden"] == 4
    assert "test/rsum" in folder.results()["metrics"]
    assert "test/rsum" in run("test", "--ckpt_path", folder.checkpoint, "--data.root", data / "scenes/pairs")
