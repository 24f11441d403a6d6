"""The real entry point, on the shipped configs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from eigenlens.workflows.configs import SHIPPED, read_config
from tests import tiny
from tests.running import checkpoint, results

OWN_LOSS = """
from eigenlens.losses import Loss

class Pull(Loss):
    def forward(self, step):
        return step.mean(1 - step.scores.diagonal()) * {factor}
"""


@pytest.mark.parametrize("experiment", sorted(path.stem for path in SHIPPED.glob("*.yaml")))
def test_every_experiment_trains_and_its_checkpoint_scores_the_same(run, experiment):
    folder = run.experiment(experiment, "--data.noise_ratio", 0.2, figures=True)
    made = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    assert made >= {
        "config.yaml",
        "metrics.csv",
        "checkpoints/last.ckpt",
        "figures/spectra.png",
        "figures/noise.png",
        "figures/curves.png",
        "report.html",
    }
    trained = results(folder)
    assert (trained["format"], trained["protocol"]["noise_ratio"]) == (1, 0.2)
    flags = ["--trainer.precision", "32-true", "--trainer.default_root_dir", "again"]
    run("test", "--ckpt_path", folder / "checkpoints/last.ckpt", *flags)
    assert results("again")["metrics"]
    assert results("again")["metrics"].items() <= trained["metrics"].items()


@pytest.mark.parametrize("method", sorted(path.stem for path in SHIPPED.glob("methods/*.yaml")))
def test_every_method_replaces_the_experiments_plugins_and_learns(run, method):
    folder = run.experiment(
        "triplets",
        "--trainer.max_epochs",
        40,
        "--model.recipe",
        "{lr: 0.002, weight_decay: 0}",
        method=method,
    )
    overlay = read_config(SHIPPED / "methods" / f"{method}.yaml")["model"]["init_args"]
    used = yaml.safe_load((folder / "config.yaml").read_text())["model"]["init_args"]
    assert all(used[key].keys() == overlay[key].keys() for key in overlay)
    losses = pd.read_csv(folder / "metrics.csv").groupby("epoch")["train/loss"].mean().dropna()
    assert losses.iloc[-1] < 0.9 * losses.iloc[0]


def test_triplets_defaults_to_the_judge(run):
    plain, overlaid = (checkpoint(run.experiment("triplets", method=method)) for method in (None, "judge"))
    assert plain["eigenlens"]["settings"] == overlaid["eigenlens"]["settings"]


def test_a_checkpoint_holds_no_frozen_weight(run):
    state = checkpoint(run.experiment("scenes_rankvr", "--model.backbone.text_blocks", 1))["state_dict"]
    blocks = {name.split("resblocks.")[1][0] for name in state if "resblocks" in name}
    assert blocks == {"2"}
    assert not any(".image." in name or "embedding" in name for name in state)


def test_other_frozen_weights_are_refused(run, tmp_path):
    path = run.experiment("scenes_rankvr") / "checkpoints/last.ckpt"
    other = tiny.clip(tmp_path / "other", seed=1)
    assert "other frozen weights" in run.fails("test", "--ckpt_path", path, "--model.backbone.name", other)


def test_the_default_folder_follows_the_settings_and_the_data(run, data):
    def folder(*flags):
        printed = run(*run.arguments("scenes_rankvr", "--trainer.callbacks", "[]", *flags))
        return printed.split("Run folder: ")[1].splitlines()[0], "already finished" in printed

    first, _ = folder()
    assert first.startswith("runs/scenes_rankvr-")
    shutil.copytree(data / "scenes", "moved")
    assert folder("--data.root", "moved", "--data.num_workers", 0) == (first, True)
    assert folder("--model.losses.kcl.init_args.weight", 0.2)[0] != first
    Path("moved/train.csv").write_text("\n".join(Path("moved/train.csv").read_text().splitlines()[:-1]))
    assert folder("--data.root", "moved")[0] != first


def test_another_config_overwrites_nothing(run):
    folder = run.experiment("scenes_rankvr")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    changed = run.arguments("scenes_rankvr", "--data.noise_ratio", 0.5)
    assert "noise_ratio: 0.0 then, 0.5 now" in run.fails(*changed, "--trainer.default_root_dir", folder)
    assert "noise_ratio" in run.fails(*changed, "--ckpt_path", folder / "checkpoints/last.ckpt")
    assert "another run" in run.fails(
        *run.arguments("scenes_rankvr", "--trainer.default_root_dir", folder, command="test")
    )
    run(
        "test",
        "--ckpt_path",
        folder / "checkpoints/last.ckpt",
        "--data.root",
        run.data / "scenes",
        "--model.dropout",
        0,
    )
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--data.noise_ratio", "20"], ["noise_ratio", "0 to 1"]),
        (["--data.noise_ration", "0.2"], ["noise_ration", "noise_seed"]),
        (["--model.backbone.fit", "zoom"], ["zoom", "targetpad"]),
        (["--model.recipe.learning_rate", "1"], ["learning_rate", "backbone_lr"]),
        (["--trainer.max_epoch_s", "1"], ["max_epoch_s", "max_epochs"]),
        (["--model.losses", "{a: {class_path: eigenlens.losses.InfoNEC}}"], ["InfoNEC", "InfoNCE"]),
        (["--model.losses", "{a: {class_path: KCL, init_args: {sigmaa: 1}}}"], ["sigmaa", "weight"]),
        (["--model.losses", "{}"], ["no loss"]),
        (["--model.backbone.image_blocks", "9"], ["image_blocks must be 0 to 3"]),
        (["--trainer.precision", "bf16-true"], ["bf16-mixed"]),
        (["--config", "experiments/cirr.yaml"], ["cirr.yaml", "cirr_rankvr.yaml"]),
        (["--ckpt_path", "last"], ["no checkpoint last"]),
    ],
)
def test_a_wrong_setting_is_named_with_what_is_allowed(run, flags, expected):
    message = run.fails(*run.arguments("scenes_rankvr", *flags))
    assert all(part in message for part in expected), message


def test_null_reaches_a_nested_setting(run):
    flags = ["--model.graph.top_k", "null", "--model.shortlist=null", "--model.recipe", "{chunk_size: null}"]
    model = yaml.safe_load(
        (run.experiment("scenes_sagat", *flags, command="test") / "config.yaml").read_text()
    )["model"]["init_args"]
    assert model["graph"]["init_args"]["top_k"] is model["shortlist"] is model["recipe"]["chunk_size"] is None


@pytest.mark.parametrize("size", [2, 1000])
def test_any_batch_size_works(run, size):
    folder = run.experiment("triplets", "--data.batch_size", size, "--trainer.max_epochs", 1, figures=True)
    assert checkpoint(folder)["global_step"] == (24 if size == 2 else 1)


def test_val_and_test_tables_are_optional(run, data):
    shutil.copytree(data / "scenes", "own", ignore=shutil.ignore_patterns("val.csv", "test.csv"))
    printed = run(*run.arguments("triplets", "--data.root", "own", "--trainer.default_root_dir", "run"))
    assert results("run")["metrics"] == {}
    assert "Nothing will be evaluated" in printed
    assert "no split to test on" in run.fails(
        *run.arguments("triplets", "--data.root", "own", command="test")
    )


def test_predict_writes_each_querys_results(run):
    lines = (
        (run.experiment("triplets", command="predict") / "predictions_test.jsonl").read_text().splitlines()
    )
    first = json.loads(lines[0])
    assert (len(lines), first["query"]["image"], len(first["results"])) == (48, "images/00024.png", 15)


def own_loss(name, factor):
    Path(f"{name}.py").write_text(OWN_LOSS.format(factor=factor))
    return "--model.losses", f"{{pull: {{class_path: {name}.Pull, init_args: {{weight: 2}}}}}}"


def test_a_users_loss_trains_and_is_never_imported_from_a_checkpoint_unasked(run):
    folder = run.experiment("scenes_rankvr", *own_loss("mine", 1))
    history = pd.read_csv(folder / "metrics.csv").dropna(subset="train/pull")
    assert history["train/loss"].tolist() == pytest.approx((2 * history["train/pull"]).tolist(), rel=1e-4)
    del sys.modules["mine"]
    path = folder / "checkpoints/last.ckpt"
    run("test", "--ckpt_path", path)
    run("audit", folder)
    assert "mine.Pull" in run.fails("fit", "--ckpt_path", path)
    assert "mine" not in sys.modules
    assert "already finished" in run("fit", "--ckpt_path", path, "--trust_checkpoint")


def test_diagnostics_reach_the_csv_and_tensorboard(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logger = (
        "{class_path: lightning.pytorch.loggers.TensorBoardLogger, init_args: {save_dir: board, version: v}}"
    )
    folder = run.experiment(
        "scenes_rankvr", "--data.noise_ratio", 0.5, "--trainer.logger", logger, figures=True
    )
    history, tags = (
        pd.read_csv(folder / "metrics.csv"),
        EventAccumulator("board/lightning_logs/v").Reload().Tags(),
    )
    assert history["train/erank"].count() == 6
    assert history["noise/auc_delta"].count() == history["val/recall@1"].count() == 2
    assert set(tags["scalars"]) >= {"train/erank", "noise/auc_delta", "val/recall@1"}
    assert set(tags["images"]) == {"spectra", "noise"}
    spectra = pd.read_csv(folder / "spectra.csv").groupby(["epoch", "batch"]).singular_value.sum()
    assert spectra.to_dict() == pytest.approx(
        {(e, b): 32 for e in (1, 2) for b in ("clean", "noisy")}, rel=1e-4
    )


def test_the_help_imports_nothing_heavy():
    code = "import sys, eigenlens.cli; print('torch' in sys.modules); eigenlens.cli.main(['--help'])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("False")
    assert "audit" in printed


@pytest.mark.parametrize(
    "flags",
    [
        "limit_val_batches=1",
        "limit_val_batches=0",
        "limit_test_batches=1",
        "limit_train_batches=0.5",
        "num_sanity_val_steps=2",
        "fast_dev_run=true",
        "overfit_batches=1",
        "val_check_interval=2",
        "detect_anomaly=true",
        "profiler=simple",
    ],
)
def test_lightnings_debugging_flags_work(run, flags):
    folder = run.experiment("scenes_sagat", f"--trainer.{flags}", figures="fast" in flags)
    if "fast" in flags:
        assert not {"results.json", "checkpoints"} & {path.name for path in folder.iterdir()}
    else:
        assert ("val/rsum" in results(folder)["metrics"]) == (flags != "limit_val_batches=0")
        assert results(folder)["metrics"]["test/rsum"] > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--trainer.limit_val_batches", 0.5], "cannot be a fraction"),
        (["--trainer.val_check_interval", 99], "val_check_interval"),
        (["--trainer.accelerator", "tpu"], "Cannot make the trainer"),
        (["--trainer.logger", "WandbLogger"], "wandb"),
    ],
)
def test_a_trainer_that_cannot_work_is_refused_with_the_cause(run, flags, cause):
    message = run.fails(*run.arguments("scenes_rankvr", *flags, "--trainer.default_root_dir", "run"))
    assert cause in message
    assert "Union" not in message
    assert not Path("run/checkpoints").exists()


def test_a_tokenizer_that_cannot_be_had_is_named(run, monkeypatch):
    def offline(name):
        raise OSError("We couldn't connect to the hub\nand many lines more")

    monkeypatch.setattr("open_clip.get_tokenizer", offline)
    message = run.fails(*run.arguments("scenes_rankvr"))
    assert "Cannot load the tokenizer of local-dir:" in message
    assert "couldn't connect" in message


def test_a_config_extends_others_and_states_only_what_differs(run):
    Path("mine").mkdir()
    Path("mine/base.yaml").write_text("extends: [triplets, methods/rcl]\nmodel: {init_args: {hidden: 8}}")
    Path("mine/top.yaml").write_text("extends: base.yaml\nmodel: {init_args: {recipe: {lr: 0.5}}}")
    model = read_config(Path("mine/top.yaml"))["model"]["init_args"]
    assert (model["hidden"], model["recipe"], list(model["losses"])) == (
        8,
        {"lr": 0.5, "weight_decay": 2},
        ["rcl"],
    )
    Path("mine/base.yaml").write_text("extends: top.yaml")
    assert "extends itself" in run.fails("fit", "--config", "mine/top.yaml")


@pytest.mark.slow
def test_a_process_ends_without_a_librarys_complaints(run):
    command = [sys.executable, "-m", "eigenlens", *run.arguments("pairs")]
    notes = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [line for line in notes.splitlines() if "Warning" in line or "leaked" in line]


@pytest.mark.slow
def test_a_reader_that_stops_early_gets_no_traceback():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "eigenlens", "cache"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
