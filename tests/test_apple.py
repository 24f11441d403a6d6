"""No float64 tensor is made on a device that lacks the type, and none is left on the wrong device."""

import pytest
import torch
from lightning import Trainer

import eigenlens
from eigenlens import losses
from eigenlens.workflows import Job
from tests.apple import MPS, Apple, trainer_options
from tests.running import MODULES
from tests.test_plugins import PLUGINS, flags


def test_the_imitation_objects_to_what_the_device_would():
    with Apple():
        there = torch.ones(3).to(MPS)
        assert (there * 2).device == MPS
        assert there.cpu().double().device.type == "cpu"
        for wrong in (
            there.double,
            lambda: there.sum(dtype=torch.float64),
            lambda: torch.ones(3).double().to(MPS),
        ):
            with pytest.raises(TypeError, match="no float64"):
                wrong()
        with pytest.raises(AssertionError, match="mixes"):
            there + torch.ones(3)


@pytest.mark.parametrize("experiment", [*MODULES, "cirr_rankvr_blip2"])
def test_every_module_trains_tests_and_searches_with_every_plugin(run, data, experiment):
    unfit = [] if "taskformer" in experiment else ["AsymmetricLabels", "Captioning"]
    unfit += ["NoisyInfoNCE", "SpectralNoise"] * ("blip2" in experiment)
    plugins = flags([name for name in PLUGINS if name not in unfit])
    job = Job.from_arguments(run.arguments(experiment, *plugins, "--data.noise_ratio", 0.3))
    module = job.options.build("model")
    module.objective.weighers["iota"] = losses.GSCP("iota")
    callbacks = job.options.build("trainer").callbacks
    with Apple() as device:
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = Trainer(max_epochs=2, callbacks=callbacks, **quiet, **trainer_options())
        trainer.fit(module, job.data)
        assert trainer.test(module, job.data, verbose=False)[0]
        assert device.calls > 1000
        model = module.retriever.to(MPS)
        index = eigenlens.Index.build(model, data / "scenes/images", "index")
        assert index.model.device == MPS
        assert (
            len(index.search(image=index.paths[0], text="red" if "image" in model.towers("query") else None))
            == 10
        )
