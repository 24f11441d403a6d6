"""Every loss with every weigher, through the real training step."""

from copy import deepcopy
from dataclasses import replace

import pandas as pd
import pytest
import torch
from lightning import Callback

from eigenlens import losses
from eigenlens.backbones import OpenClip
from eigenlens.datamodules import Sketches, Triplets
from eigenlens.lightning_modules import FANoise, RankVR, TASKFormer
from tests.running import checkpoint
from tests.test_plugins import ARGUMENTS, PLUGINS
from tests.test_training import fit


def made(kind):
    return {
        name: plugin(**ARGUMENTS.get(name, {}))
        for name, plugin in PLUGINS.items()
        if issubclass(plugin, kind)
    }


class Terms(Callback):
    """Each term's gradient in the real step, and alone on a fresh `Step` with the same row weights."""

    def __init__(self):
        self.real, self.alone = {}, {}

    def on_train_start(self, trainer, module):
        weights = list(module.retriever.trained_parameters().values())

        def gradient(term):
            if not term.requires_grad:
                return torch.zeros(sum(weight.numel() for weight in weights))
            parts = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
            return torch.cat([part.flatten() for part in parts])

        def compare(objective, given, outcome):
            for name, term in outcome[1].items():
                fresh = replace(given[0], signals={})
                fresh.reliability, fresh.weights = given[0].reliability, given[0].weights
                self.real[name], self.alone[name] = gradient(term), gradient(objective.losses[name](fresh))

        module.objective.register_forward_hook(compare)


@pytest.fixture
def grouped(data):
    table = pd.read_csv(data / "scenes/sketches/train.csv")
    table = table.assign(group=table.index // 2)
    return Sketches({"train": table}, images=data / "scenes/sketches")


WEIGHERS = {name: {name: weigher} for name, weigher in made(losses.Weigher).items()}
WEIGHERS |= {"none": {}, "iota": {"iota": losses.GSCP("iota", weighs_rows=True)}, "all": made(losses.Weigher)}


@pytest.mark.parametrize("weighers", WEIGHERS)
def test_each_terms_gradient_reaches_the_weights_and_is_the_one_computed_alone(tiny_clip, grouped, weighers):
    terms = made(losses.Loss)
    module = TASKFormer(OpenClip(tiny_clip, image_blocks=1), terms, weighers=deepcopy(WEIGHERS[weighers]))
    fit(module, grouped, watch := Terms(), max_steps=1)
    assert watch.real.keys() == terms.keys()
    for name in terms:
        assert watch.real[name].norm() > 0, name
        torch.testing.assert_close(watch.real[name], watch.alone[name], msg=name)


def test_the_weight_of_l_rank_changes_what_the_shipped_method_learns(run):
    weak, strong = (
        checkpoint(
            run.experiment("triplets", "--model.losses.rank.init_args.weight", weight, method="rankvr")
        )
        for weight in (0.01, 10)
    )
    pairs = zip(weak["state_dict"].values(), strong["state_dict"].values(), strict=True)
    assert max((one.float() - other.float()).abs().max() for one, other in pairs) > 1e-3


def test_each_papers_module_has_its_objective_by_default(tiny_clip):
    def kinds(module):
        return [type(plugin).__name__ for plugin in module.objective.plugins()]

    backbone = OpenClip(tiny_clip)
    assert kinds(RankVR(backbone)) == ["RCL", "RankRegularizer", "KCL", "GSCP"]
    assert kinds(FANoise(backbone)) == ["InfoNCE", "SpectralNoise"]
    assert kinds(TASKFormer(backbone)) == ["InfoNCE", "AsymmetricLabels", "Captioning"]
    assert kinds(RankVR(backbone, {"plain": losses.InfoNCE()})) == ["InfoNCE"]


def test_the_noise_goes_with_any_loss_and_noisy_infonce_is_infonce_with_it(run):
    def trained(loss, noise):
        flags = ["--model.losses", f"{{a: {{class_path: {loss}}}}}"]
        flags += ["--model.perturbations", "{noise: {class_path: SpectralNoise}}"] * noise
        return torch.cat(
            [x.flatten() for x in checkpoint(run.experiment("mmeb_clip", *flags))["state_dict"].values()]
        )

    assert torch.equal(trained("InfoNCE", noise=True), trained("NoisyInfoNCE", noise=False))
    assert not torch.equal(trained("RCL", noise=True), trained("RCL", noise=False))


def test_a_second_fit_keeps_the_plugins_heads_and_memories(tiny_clip, data, grouped):
    module = TASKFormer(OpenClip(tiny_clip, image_blocks=1), weighers={"match": losses.Cosine(memory=1.0)})
    fit(module, grouped, max_epochs=1)
    head = module.objective.losses["labels"].head
    fit(module, grouped, max_epochs=1)
    assert module.objective.losses["labels"].head is head
    assert module.objective.weighers["match"].history[:, 1].tolist() == [2] * 16  # visits


def test_a_learned_temperature_moves_and_is_saved(tiny_clip, data):
    module = RankVR(
        OpenClip(tiny_clip), {"sigmoid": losses.Sigmoid()}, temperature=None, learn_temperature=True
    )
    assert module.retriever.temperature == pytest.approx(0.07)  # the backbone's own
    fit(module, Triplets(data / "scenes", batch_size=16), max_epochs=2)
    assert 1e-5 < abs(module.retriever.saved().temperature - 0.07) < 0.01


def test_the_blip2_experiments_follow_torchs_one_cycle(run):
    folder = run.experiment("cirr_rankvr_blip2", "--trainer.max_epochs", 4, "--data.batch_size", 6)
    content = checkpoint(folder)
    (schedule,), (optimizer,) = content["lr_schedulers"], content["optimizer_states"]
    assert (schedule["total_steps"], schedule["_schedule_phases"][0]["end_step"] + 1) == (16, 6)  # 1.5 epochs
    group = optimizer["param_groups"][0]
    assert (group["max_lr"], group["initial_lr"], group["betas"][1]) == pytest.approx((1e-5, 1e-7, 0.98))
    assert pd.read_csv(folder / "metrics.csv")["train/temperature"].nunique() > 1
