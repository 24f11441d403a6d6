"""The shared step: averaging, gradient caching, resuming."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer

from eigenlens.datamodules import Triplets
from eigenlens.lightning_modules import RankVR, Recipe
from eigenlens.losses import InfoNCE
from eigenlens.networks import Blip2, OpenClip
from tests.running import assert_same_weights, checkpoint, results


def fit(model, data, *callbacks, **options):
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "accelerator": "cpu",
    }
    Trainer(callbacks=list(callbacks), **quiet, **options).fit(model, data)


class Watch(Callback):
    def __init__(self):
        self.weights, self.ids, self.modes = [], [], set()

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.weights.append(next(iter(module.trained_parameters().values())).detach().clone())
        self.ids.append(batch.ids)
        self.modes.add((module.composer.training, module.backbone.image.model.training))


def test_the_final_weights_are_the_bias_corrected_average(tiny_clip, data):
    model = RankVR(OpenClip(tiny_clip), {"nce": InfoNCE()}, recipe=Recipe(lr=0.01, average=0.8), hidden=8)
    fit(model, Triplets(str(data / "scenes"), batch_size=20), watch := Watch(), max_epochs=2)
    shares = 0.8 ** torch.arange(5, -1, -1.0)
    expected = torch.einsum("s,s...->...", shares / shares.sum(), torch.stack(watch.weights))
    torch.testing.assert_close(next(iter(model.trained_parameters().values())), expected)
    first, second = torch.cat(watch.ids).view(2, 60)
    assert set(first.tolist()) == set(second.tolist()) == set(range(48))
    assert not torch.equal(first, second)
    assert watch.modes == {(True, False)}


def test_a_pretrained_q_former_trains_in_training_mode(tiny_blip2, data):
    model = RankVR(Blip2(tiny_blip2), {"nce": InfoNCE()})
    before = {name: parameter.clone() for name, parameter in model.trained_parameters().items()}
    fit(model, Triplets(str(data / "scenes")), max_epochs=1)
    assert model.composer.qformer.training
    assert not model.backbone.image.model.encoder.training
    assert "backbone.image.model.post_layernorm.weight" in before
    assert not torch.equal(model.composer.query_tokens, before["backbone.composer.query_tokens"])


class Gradients(Callback):
    """Saves the first step's gradients in the run folder."""

    def on_before_optimizer_step(self, trainer, module, optimizer):
        if trainer.global_step == 0 and trainer.is_global_zero:
            gradients = {name: p.grad for name, p in module.trained_parameters().items()}
            torch.save(gradients, Path(trainer.default_root_dir) / "gradients.pt")


GRADIENTS = ["--trainer.callbacks", "[{class_path: tests.test_training.Gradients}]"]


def assert_same_gradients(first, second):
    one, other = (torch.load(Path(folder) / "gradients.pt") for folder in (first, second))
    assert sum(gradient.abs().sum() for gradient in one.values()) > 0
    torch.testing.assert_close(one, other, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("method", ["rankvr", "rankvr_plus"])
def test_cached_gradients_are_those_of_the_whole_batch(run, method):
    flags = ["--model.backbone.image_blocks", "all", "--model.backbone.text_blocks", 1, "--model.dropout", 0]
    flags += [*GRADIENTS, "--trainer.max_steps", 1]
    whole = run.experiment("scenes_rankvr", *flags, method=method)
    assert_same_gradients(
        whole, run.experiment("scenes_rankvr", *flags, "--model.recipe.chunk_size", 5, method=method)
    )


def test_gradient_caching_replays_dropout(run, monkeypatch):
    flags = [*GRADIENTS, "--trainer.max_steps", 1, "--model.recipe.chunk_size", 5]
    cached = run.experiment("cirr_rankvr_blip2", *flags)
    monkeypatch.setattr("eigenlens.lightning_modules.base.checkpoint", lambda embed, *args, **_: embed(*args))
    assert_same_gradients(cached, run.experiment("cirr_rankvr_blip2", *flags))


class Crash(Callback):
    step = None

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == Crash.step:
            raise ConnectionAbortedError


@pytest.mark.parametrize(
    ("method", "minutes", "step"), [("rankvr_plus", 0, 4), ("rankvr_plus", 0, 6), ("tme", 9, 11)]
)
def test_a_resumed_run_ends_as_an_unbroken_one(run, monkeypatch, method, minutes, step):
    saver = f"{{class_path: eigenlens.callbacks.LastCheckpoint, init_args: {{minutes: {minutes}}}}}"
    flags = ["--trainer.max_epochs", 5, "--data.noise_ratio", 0.3, "--model.recipe.schedule", "cosine"]
    flags += ["--trainer.callbacks+", "tests.test_training.Crash", "--trainer.callbacks+", saver]
    whole = run.experiment("triplets", *flags, method=method, figures=True)
    arguments = run.arguments("triplets", *flags, "--trainer.default_root_dir", "broken", method=method)
    with monkeypatch.context() as patch, pytest.raises(ConnectionAbortedError):
        patch.setattr(Crash, "step", step)
        run(*arguments)
    assert checkpoint("broken")["global_step"] == (step if minutes == 0 else 9)
    monkeypatch.setattr(Crash, "step", 0)  # starting over would crash
    run(*arguments)
    assert_same_weights(whole, "broken")
    assert results(whole)["metrics"] == results("broken")["metrics"]
    for name in ("metrics.csv", "spectra.csv"):
        pd.testing.assert_frame_equal(
            pd.read_csv(whole / name), pd.read_csv(f"broken/{name}"), check_like=True
        )
