import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from lightning import Callback
from PIL import Image
from sklearn.metrics import roc_auc_score

import eigenlens
from eigenlens import losses
from eigenlens.auditing import verdicts
from eigenlens.backbones import OpenClip
from eigenlens.datamodules import Pairs
from eigenlens.datamodules.scenes import write_scenes
from eigenlens.lightning_modules import Contrastive
from tests.running import MODULES, results
from tests.shops import colour_shop, read
from tests.test_training import fit


def test_a_table_is_audited_whole_without_a_run(run, tiny_clip):
    colour_shop(1000, wrong=150)
    before = Path("shop/shop.csv").read_bytes()
    printed = run("audit", "shop/shop.csv", "--backbone", tiny_clip, "--out", "found")
    audit = read("found/audit.csv")
    wrong = audit.sku < "0150"
    assert set(audit.split) == {"train", "val", "test"}
    assert audit.probability.mean() == pytest.approx(0.15, abs=0.04)
    assert f"{audit.probability.mean():.1%}" in printed
    assert roc_auc_score(wrong, audit.probability) > 0.97
    assert (audit.suggestion.str.split().str[0] == audit.colour)[wrong].mean() > 0.8
    table = read("shop/shop.csv")
    assert audit[list(table)].equals(table.loc[audit.row - 2].reset_index(drop=True))
    page = BeautifulSoup(Path("found/audit.html").read_text(), "html.parser")
    assert len(page.select("#wrong tr")) == (audit.probability >= 0.5).sum()
    assert Path("shop/shop.csv").read_bytes() == before


def test_a_clean_frame_has_nearly_no_wrong_rows(tiny_clip):
    table = colour_shop(400).rename(columns={"title": "words"})
    found = eigenlens.audit(table, columns={"text": "words"}, images="shop", backbone=tiny_clip)
    assert found.interval[0] <= found.wrong_share <= min(0.02, found.interval[1])
    assert sorted(found.rows.row) == list(range(1, 401))
    assert found.cleaned is None


def test_repeats_copies_overlap_and_idle_edits_are_listed(run, data, tiny_clip):
    shutil.copytree(data / "scenes", "own")
    train, test = (pd.read_csv(f"own/{name}.csv") for name in ("train", "test"))
    shutil.copy(f"own/{train.target[0]}", "own/copy.png")
    Image.open(f"own/{train.target[9]}").convert("RGB").resize((150, 150)).save("own/small.jpg", quality=70)
    train.loc[48] = train.loc[3]
    train.loc[49] = train.reference[0], "a copy", "copy.png"
    train.loc[50] = train.target[5], "nothing changes", train.target[5]
    test.loc[0, "target"] = "small.jpg"
    train.to_csv("own/train.csv", index=False)
    test.to_csv("own/test.csv", index=False)
    rows = eigenlens.audit("own", backbone=tiny_clip).rows
    kinds = rows.set_index(["split", "row"]).findings.str.findall(r"(?:^|; )([\w-]+)")
    assert kinds[kinds.map(bool)].to_dict() == {
        ("train", 50): ["repeat"],
        ("train", 51): ["copy"],
        ("train", 52): ["same"],
        ("test", 2): ["overlap", "near-copy"],
    }


def test_a_column_that_slipped_is_found(tiny_clip):
    table = colour_shop(400)
    table.loc[100:139, "title"] = table.title[101:141].to_numpy()
    rows = eigenlens.audit(table, images="shop", backbone=tiny_clip).rows
    shifted = rows[rows.findings.str.contains("shifted")]
    assert len(shifted) > 30
    assert shifted.row.between(99, 143).all()
    assert (shifted.suggestion.str.split().str[0] == shifted.colour).mean() > 0.9


@pytest.mark.parametrize("experiment", [*MODULES[1:], "cirr_rankvr_blip2", "regions_sagat", "pairs_finetune"])
def test_every_kind_of_run_is_audited_by_its_untrained_backbone(run, experiment):
    def suspicion(*flags):
        folder = run.experiment(experiment, "--data.noise_ratio", 0.4, "--trainer.max_epochs", 1, *flags)
        return eigenlens.audit(folder, precision=32).rows.sort_index().suspicion

    found = suspicion()
    assert np.isfinite(found).all()
    assert found.nunique() > 1
    if experiment == "pairs_finetune":
        assert found.equals(suspicion("--model.recipe.backbone_lr", 0.01))


def test_equal_texts_are_not_blamed_and_too_few_rows_are_only_ranked(data, tiny_clip):
    table = pd.read_csv(data / "scenes/train.csv").assign(text="change it")
    found = eigenlens.audit(table, images=data / "scenes", backbone=tiny_clip)
    assert set(found.rows.field) <= {"reference", "target"}
    assert found.interval == (0, 1)
    assert "only ranked" in str(found)


class Weights(Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.seen += zip(outputs["step"].ids.tolist(), outputs["step"].weights.tolist(), strict=True)


@pytest.mark.parametrize(("sample", "blocks"), [(1000, 0), (600, 0), (600, "all")])
def test_the_weigher_discounts_wrong_rows_whatever_training_does(tiny_clip, monkeypatch, sample, blocks):
    monkeypatch.setattr(verdicts, "SAMPLE", sample)
    table = colour_shop(900, wrong=225)

    def weights(batch_size):
        module = Contrastive(OpenClip(tiny_clip, image_blocks=blocks), weighers={"judge": losses.Judge()})
        module.recipe.backbone_lr = 0.01
        fit(
            module,
            Pairs({"train": table}, images="shop", batch_size=batch_size),
            watch := Weights(),
            max_epochs=1,
        )
        return torch.tensor([weight for _, weight in sorted(dict(watch.seen).items())])

    found, wrong = weights(100), torch.tensor((table.sku < "0225").to_numpy())
    assert found[wrong].mean() < 0.25 < 0.9 < found[~wrong].mean()
    torch.testing.assert_close(found, weights(57), atol=0.01, rtol=0)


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
    table["text"] = "<script>alert(1)</script> " + table.text
    table.loc[1, "text"] = "=1+1"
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
    assert page.count('src="data:image/jpeg') == page.count("src=") > 0


def test_a_folder_that_is_neither_a_run_nor_data_is_refused(run):
    assert "no table" in run.fails("audit", ".")
    Path("run.json").write_text("{}")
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
    assert roc_auc_score(audit.injected.notna(), audit.suspicion) > 0.85
