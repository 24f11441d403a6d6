"""The shared step: averaging, gradient caching, resuming."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import MixedPrecision

from eigenlens.backbones import Blip2, OpenClip
from eigenlens.core.embeddings import Embeddings
from eigenlens.datamodules import Triplets
from eigenlens.lightning_modules import RankVR, Recipe
from eigenlens.losses import InfoNCE
from tests.running import MODULES, assert_same_weights, checkpoint, results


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
        self.weights.append(next(iter(module.retriever.trained_parameters().values())).detach().clone())
        self.ids.append(batch.ids)
        self.modes.add((module.retriever.composer.training, module.retriever.backbone.image.model.training))


def test_the_final_weights_are_the_bias_corrected_average(tiny_clip, data):
    model = RankVR(OpenClip(tiny_clip), {"nce": InfoNCE()}, recipe=Recipe(lr=0.01, average=0.8), hidden=8)
    fit(model, Triplets(str(data / "scenes"), batch_size=20), watch := Watch(), max_epochs=2)
    shares = 0.8 ** torch.arange(5, -1, -1.0)
    expected = torch.einsum("s,s...->...", shares / shares.sum(), torch.stack(watch.weights))
    torch.testing.assert_close(next(iter(model.retriever.trained_parameters().values())), expected)
    first, second = torch.cat(watch.ids).view(2, 60)
    assert set(first.tolist()) == set(second.tolist()) == set(range(48))
    assert not torch.equal(first, second)
    assert watch.modes == {(True, False)}


def test_a_pretrained_q_former_trains_in_training_mode(tiny_blip2, data):
    model = RankVR(Blip2(tiny_blip2), {"nce": InfoNCE()})
    before = {name: parameter.clone() for name, parameter in model.retriever.trained_parameters().items()}
    fit(model, Triplets(str(data / "scenes")), max_epochs=1)
    assert model.retriever.composer.qformer.training
    assert not model.retriever.backbone.image.model.encoder.training
    assert "backbone.image.model.post_layernorm.weight" in before
    assert not torch.equal(model.retriever.composer.query_tokens, before["backbone.composer.query_tokens"])


class Gradients(Callback):
    """Saves the first step's gradients in the run folder."""

    def on_before_optimizer_step(self, trainer, module, optimizer):
        if trainer.global_step == 0 and trainer.is_global_zero:
            gradients = {name: p.grad for name, p in module.named_parameters() if p.requires_grad}
            torch.save(gradients, Path(trainer.default_root_dir) / "gradients.pt")


GRADIENTS = ["--trainer.callbacks", "[{class_path: tests.test_training.Gradients}]"]


def assert_same_gradients(first, second):
    one, other = (torch.load(Path(folder) / "gradients.pt", "cpu") for folder in (first, second))
    assert sum(gradient.abs().sum() for gradient in one.values()) > 0
    torch.testing.assert_close(one, other, atol=1e-5, rtol=1e-4)


TRAINED = {
    "scenes_rankvr": ["--model.backbone.image_blocks", "all", "--model.backbone.text_blocks", 1],
    "scenes_sagat": ["--model.backbone.image_blocks", 1],
    "scenes_taskformer": ["--model.backbone.image_blocks", 1],
    "scenes_fanoise": [],
}


def one_step(experiment):
    """Flags for one step without dropout, whose gradients are saved."""
    return [*TRAINED.get(experiment, []), "--model.dropout", 0, *GRADIENTS, "--trainer.max_steps", 1]


@pytest.mark.parametrize(
    ("experiment", "method"), [*((name, None) for name in MODULES), ("scenes_rankvr", "rankvr_plus")]
)
def test_cached_gradients_are_those_of_the_whole_batch(run, experiment, method):
    flags = one_step(experiment)
    whole = run.experiment(experiment, *flags, method=method)
    assert_same_gradients(
        whole, run.experiment(experiment, *flags, "--model.recipe.chunk_size", 5, method=method)
    )


@pytest.mark.parametrize(
    ("experiment", "flags"),
    [("cirr_rankvr_blip2", []), ("mmeb_fanoise", ["--model.backbone.lora_dropout", 0.5])],
)
def test_gradient_caching_replays_dropout(run, monkeypatch, experiment, flags):
    def kept(embed, chunks, parameters):
        return Embeddings.cat([embed(number) for number in range(chunks)])

    flags = [*flags, *GRADIENTS, "--trainer.max_steps", 1, "--model.recipe.chunk_size", 5]
    cached = run.experiment(experiment, *flags)
    monkeypatch.setattr("eigenlens.lightning_modules.embedding.grad_cached", kept)
    assert_same_gradients(cached, run.experiment(experiment, *flags))


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_clipping_and_accumulation_work_with_gradient_caching(run, precision):
    flags = ["--trainer.precision", precision, "--trainer.gradient_clip_val", 0.1, *one_step("scenes_rankvr")]
    flags += ["--trainer.accumulate_grad_batches", 2]
    folders = [
        run.experiment("scenes_rankvr", *flags, "--model.recipe.chunk_size", size) for size in ("null", 5)
    ]
    whole, cached = (
        torch.cat([x.flatten() for x in torch.load(folder / "gradients.pt").values()]) for folder in folders
    )
    assert (whole - cached).norm() < (1e-4 if precision == "32-true" else 0.1) * whole.norm()


def test_loss_scaling_passes_through_gradient_caching(tiny_clip, data):
    """`16-mixed` needs a GPU in Lightning, so its plugin is built by hand for the CPU."""

    def gradients(chunk_size, **options):
        torch.manual_seed(0)
        model = RankVR(
            OpenClip(tiny_clip, text_blocks=1),
            {"nce": InfoNCE()},
            recipe=Recipe(chunk_size=chunk_size),
            hidden=0,
        )
        fit(model, Triplets(str(data / "scenes")), Gradients(), max_steps=1, gradient_clip_val=1e6, **options)
        return torch.cat([gradient.flatten() for gradient in torch.load("gradients.pt").values()])

    half = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=256))
    exact = gradients(None)
    assert 0 < (gradients(5, plugins=[half]) - exact).norm() < 0.02 * exact.norm()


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


@pytest.mark.parametrize(("experiment", "val_rows"), [("shoes_rankvr", 2), ("sketches", 8)])
def test_a_refit_trains_on_val_and_never_scores_it(run, experiment, val_rows):
    plain, refit = (results(run.experiment(experiment, "--data.train_on_val", x)) for x in (False, True))
    assert refit["protocol"]["train_rows"] == plain["protocol"]["train_rows"] + val_rows
    assert refit["protocol"]["test"] == plain["protocol"]["test"]
    assert {key.split("/")[0] for key in refit["metrics"]} == {"test"}


def test_a_refit_is_refused_where_it_cannot_work(run):
    refit = ["--data.train_on_val", "true"]
    assert "--choose false" in run.fails(*run.arguments("sketches", *refit, "--choose", "true"))
    assert "cannot train on its val" in run.fails(*run.arguments("cirr_rankvr", *refit))
