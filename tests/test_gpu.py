"""What only a GPU can show. `make gpu-check` runs these."""

import pytest
import torch

import eigenlens
from tests.running import MODULES, results
from tests.test_training import assert_same_gradients, one_step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_GPU = ["--trainer.accelerator", "gpu", "--trainer.devices", 1]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("experiment", MODULES)
def test_a_gpu_scores_a_checkpoint_as_the_cpu_does(run, experiment, precision):
    flags = [
        *ON_GPU,
        "--trainer.precision",
        precision,
        "--model.recipe.chunk_size",
        5,
        "--data.num_workers",
        2,
    ]
    folder = run.experiment(experiment, *flags, figures=True)
    for device in ("cpu", "gpu"):
        flags = ["--trainer.accelerator", device, "--trainer.devices", 1, "--trainer.precision", 32]
        run("test", "--ckpt_path", folder, *flags, "--trainer.default_root_dir", device)
    assert results("gpu")["metrics"] == pytest.approx(results("cpu")["metrics"], abs=7)  # one query of 16


def test_a_gpu_gives_the_cpus_gradients(run):
    flags = one_step("scenes_rankvr")
    with torch.backends.cudnn.flags(allow_tf32=False):
        assert_same_gradients(run.experiment("triplets", *flags), run.experiment("triplets", *flags, *ON_GPU))


def test_every_gpu_indexes_and_audits_as_the_cpu_does(tiny_clip, data, monkeypatch):
    monkeypatch.setattr("eigenlens.search.resuming.STRETCH", 8)
    cpu, gpu = (
        eigenlens.Index.build(tiny_clip, data / "scenes/images", x, device=x, precision=32)
        for x in ("cpu", "cuda")
    )
    assert dict(gpu.search(text="red", top=99)) == pytest.approx(
        dict(cpu.search(text="red", top=99)), abs=5e-3
    )
    assert eigenlens.audit(data / "scenes", backbone=tiny_clip, device="cuda").rows.suspicion.notna().all()
