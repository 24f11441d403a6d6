"""Every plugin in every module: it trains, or is refused at the start with the reason."""

import inspect
import json
from pathlib import Path

import pandas as pd
import pytest

from eigenlens import losses
from tests.running import MODULES
from tests.test_commands import own_loss

ABSTRACT = (losses.Plugin, losses.Loss, losses.RowLoss, losses.Weigher, losses.SignalWeigher)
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

    return ["--model.losses", section(losses.Loss), "--model.weighers", section(losses.Weigher)]


@pytest.mark.parametrize("experiment", [*MODULES, "cirr_rankvr_blip2"])
def test_every_plugin_trains_or_is_refused(run, experiment):
    refused = (
        {}
        if "taskformer" in experiment
        else {"AsymmetricLabels": "query_sketch", "Captioning": "query_sketch"}
    )
    refused |= {"NoisyInfoNCE": "scores_from_vectors"} if "blip2" in experiment else {}
    for name, need in refused.items():
        assert f"{name} needs {need}" in run.fails(*run.arguments(experiment, *flags([name])))
    working = [name for name in PLUGINS if name not in refused]
    history = pd.read_csv(run.experiment(experiment, *flags(working)) / "metrics.csv")
    for name in working:
        if issubclass(PLUGINS[name], losses.Loss):
            assert history[f"train/{name}"].dropna().nunique() > 1, name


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


@pytest.mark.parametrize("experiment", MODULES[1:])
def test_a_batch_of_one_works(run, experiment):
    folder = run.experiment(experiment, "--data.batch_size", 1, "--trainer.max_steps", 2)
    assert pd.read_csv(folder / "metrics.csv")["train/loss"].count() == 2
