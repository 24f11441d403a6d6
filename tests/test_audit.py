import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from eigenlens.auditing.suspicion import judge
from eigenlens.datamodules.scenes import write_scenes
from tests.running import results


def test_the_part_that_does_not_help_is_named():
    own = torch.tensor([0.8] * 6 + [0.3, 0.6, 0.1])
    swapped = {
        "reference": torch.tensor([0.3] * 6 + [0.3, 0.1, 0.1]),
        "text": torch.tensor([0.6] * 6 + [0.1, 0.6, 0.1]),
    }
    suspicion, fields = judge(own, swapped)
    assert fields[6:].tolist() == ["reference", "text", "target"]
    assert suspicion[6:].min() > suspicion[:6].max()


def test_injected_noise_is_listed_and_scored(run, data):
    folder = run.experiment("triplets", "--data.noise_ratio", 0.25)
    printed = run("audit", folder)
    audit = pd.read_csv(folder / "audit.csv", keep_default_na=False)
    assert audit.suspicion.is_monotonic_decreasing
    assert audit.injected.value_counts().to_dict() == {"": 36, "reference": 4, "text": 4, "target": 4}
    assert f"{roc_auc_score(audit.injected != '', audit.suspicion):.3f}" in printed
    original = pd.read_csv(data / "scenes/train.csv")
    for row in audit.itertuples():
        changed = [part for part in original if getattr(row, part) != original[part][row.row - 2]]
        assert changed == [row.injected] * bool(row.injected)


def test_it_needs_no_injected_noise_and_keeps_text_as_text(run, data):
    table = pd.read_csv(shutil.copytree(data / "scenes", Path("own")) / "train.csv")
    table.loc[:1, "text"] = ["<script>alert(1)</script>", "=1+1"]
    table.to_csv("own/train.csv", index=False)
    folder = run.experiment("triplets", "--data.root", "own", method="infonce")
    Path("own").rename("moved")
    assert "AUC" not in run("audit", folder, "--data.root", "moved")
    audit, page = pd.read_csv(folder / "audit.csv", index_col="row"), (folder / "audit.html").read_text()
    assert "injected" not in audit
    assert sorted(audit.index) == list(range(2, 50))
    assert audit.text[3] == "'=1+1"
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count('src="data:image/jpeg') == page.count("src=") == 96


def test_a_folder_that_is_not_a_run_is_refused(run):
    assert "no checkpoints/last.ckpt" in run.fails("audit", ".")


@pytest.mark.slow
def test_real_clip_learns_noisy_scenes_and_finds_the_noise(run):
    write_scenes(Path("scenes"), {"train": 40, "test": 10})
    flags = ["--config", "experiments/triplets.yaml", "--data.root", "scenes", "--data.noise_ratio", 0.2]
    run("test", *flags, "--trainer.default_root_dir", "untrained")
    run("fit", *flags, "--trainer.max_epochs", 40, "--trainer.default_root_dir", "trained")
    before, after = (results(name)["metrics"]["test/recall@1"] for name in ("untrained", "trained"))
    assert after > before + 5
    run("audit", "trained")
    audit = pd.read_csv("trained/audit.csv")
    assert roc_auc_score(audit.injected.notna(), audit.suspicion) > 0.75
