"""Every plugin in every module: it trains, or is refused at the start with the reason."""

import inspect
import json
from pathlib import Path

import pandas as pd
import pytest

from eigenlens import losses
from tests.running import MODULES
from tests.test_commands import OWN_LOSS, own_loss

ABSTRACT = (
    losses.Plugin,
    losses.Loss,
    losses.RowLoss,
    losses.Weigher,
    losses.SignalWeigher,
    losses.Perturbation,
)
PLUGINS = {
    name: plugin
    for name, plugin in inspect.getmembers(losses, inspect.isclass)
    if issubclass(plugin, losses.Plugin) and plugin not in ABSTRACT
}
ARGUMENTS = {"Captioning": {"layers": 1, "width": 16}, "LossMixture": {"warmup_epochs": 1}}


def flags(names):
    def section(kind):
        chosen = [name for name in names if issubclass(PLUGINS[name], kind)]
        return json.dumps(
            {name: {"class_path": name, "init_args": ARGUMENTS.get(name, {})} for name in chosen}
        )

    return [
        "--model.losses",
        section(losses.Loss),
        "--model.weighers",
        section(losses.Weigher),
        "--model.perturbations",
        section(losses.Perturbation),
    ]


@pytest.mark.parametrize("experiment", [*MODULES, "cirr_rankvr_blip2"])
def test_every_plugin_trains_or_is_refused(run, experiment):
    refused = (
        {}
        if "taskformer" in experiment
        else {"AsymmetricLabels": "query_sketch", "Captioning": "query_sketch"}
    )
    refused |= (
        dict.fromkeys(["NoisyInfoNCE", "SpectralNoise"], "scores_from_vectors")
        if "blip2" in experiment
        else {}
    )
    for name, need in refused.items():
        assert f"{name} needs {need}" in run.fails(*run.arguments(experiment, *flags([name, "RCL"])))
    working = [name for name in PLUGINS if name not in refused]
    history = pd.read_csv(run.experiment(experiment, *flags(working)) / "metrics.csv")
    terms = [name for name in working if issubclass(PLUGINS[name], losses.Loss) and name != "PhotoToPhoto"]
    weighted = sum(
        PLUGINS[name](**ARGUMENTS.get(name, {})).weight * history[f"train/{name}"] for name in terms
    )
    assert (history[[f"train/{name}" for name in terms]].max() > 0).all()
    assert weighted.tolist() == pytest.approx(history["train/loss"].tolist(), rel=1e-4)


@pytest.mark.parametrize("experiment", MODULES)
def test_a_non_finite_loss_stops_the_run_and_names_the_term(run, experiment):
    arguments = run.arguments(
        experiment, *own_loss("broken", "float('nan')"), "--trainer.log_every_n_steps", 50
    )
    assert "term pull became NaN" in run.fails(*arguments, "--trainer.default_root_dir", "run")
    assert not Path("run/checkpoints/last.ckpt").exists()


@pytest.mark.parametrize("experiment", MODULES[1:])
def test_another_config_is_refused_a_used_folder(run, experiment):
    folder = run.experiment(experiment, "--data.batch_size", 1000)
    assert "another run" in run.fails(*run.arguments(experiment, "--trainer.default_root_dir", folder))


@pytest.mark.parametrize("experiment", MODULES)
def test_a_batch_of_one_is_refused_for_want_of_negatives(run, experiment):
    assert "no negatives to learn from: batch_size is 1" in run.fails(
        *run.arguments(experiment, "--data.batch_size", 1)
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,0", "only one training row"), ("a,0 b,0", "the same target"), ("a,0 a,1", "the same query")],
)
def test_rows_without_negatives_are_refused(run, data, rows, cause):
    lines = [f"{row[0]},{data}/scenes/images/0000{row[2]}.png" for row in rows.split()]
    Path("train.csv").write_text("\n".join(["text,image", *lines]))
    assert cause in run.fails(*run.arguments("pairs", "--data.root", "."))


def test_hard_negatives_are_enough_for_a_batch_of_one(run):
    folder = run.experiment("mmeb_clip", "--data.datasets", "[WebQA]", "--data.batch_size", 1)
    assert pd.read_csv(folder / "metrics.csv")["train/loss"].max() > 0


def test_a_weigher_or_a_term_that_changes_nothing_is_named(run):
    run.experiment("scenes_rankvr", "--model.losses.kcl.init_args.weight", 0)
    assert "The weigher `gscp` changes nothing" in run.notes
    Path("idle.py").write_text(OWN_LOSS.format(factor=1).replace("step.scores", "step.scores.detach()"))
    run.experiment("scenes_rankvr", "--model.losses", "{a: {class_path: idle.Pull}, b: {class_path: KCL}}")
    assert "The loss term `a` changes nothing" in run.notes
