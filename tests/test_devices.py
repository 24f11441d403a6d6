"""Several processes give what one gives, and so does mixed precision."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from tests.processes import finish, start, start_ranks, succeed
from tests.running import MODULES, results
from tests.test_training import assert_same_gradients, one_step

ROOT = Path(__file__).parents[1]
ODD = ["--data.batch_size", 7, "--data.noise_ratio", 0.3]


@pytest.mark.slow
@pytest.mark.parametrize("chunk_size", ["null", 3])
@pytest.mark.parametrize("experiment", MODULES)
def test_two_processes_give_the_gradients_and_metrics_of_one(run, experiment, chunk_size):
    flags = [*one_step(experiment), *ODD, "--model.recipe.chunk_size", chunk_size]
    alone = run.experiment(experiment, *flags)
    succeed(*start_ranks(run.arguments(experiment, *flags, "--trainer.default_root_dir", "two")))
    assert_same_gradients(alone, "two")
    again = ["--trainer.precision", 32, "--trainer.accelerator", "cpu", "--trainer.default_root_dir", "again"]
    run("test", "--ckpt_path", "two/checkpoints/last.ckpt", *again)
    assert results("again")["metrics"].items() <= results("two")["metrics"].items()


@pytest.mark.slow
def test_two_nodes_with_every_callback_and_hard_negatives(run):
    flags = ["--model.dropout", 0, *ODD, "--trainer.callbacks+", "tests.test_training.Gradients"]
    alone = run.experiment("mmeb_clip", *flags, figures=True)
    succeed(*start_ranks(run.arguments("mmeb_clip", *flags, "--trainer.default_root_dir", "two"), nodes=2))
    assert_same_gradients(alone, "two")
    assert {path.name for path in alone.rglob("*.*")} == {path.name for path in Path("two").rglob("*.*")}


@pytest.mark.slow
def test_the_command_launches_its_own_processes(run):
    flags = [*one_step("scenes_rankvr"), *ODD]
    arguments = run.arguments("triplets", *flags, "--trainer.devices", 2)
    command = [Path(sys.executable).with_name("eigenlens"), *arguments]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Run folder") == 1
    (folder,) = Path("runs").iterdir()
    assert_same_gradients(run.experiment("triplets", *flags), folder)


def note_what_is_encoded():
    from eigenlens.core import cache

    cache.SHARD, encode = 4, cache.FeatureCache._encode

    def noted(self, keys, *arguments, **options):
        if self.scale > 1:  # hashes, not features
            return encode(self, keys, *arguments, **options)
        with Path(f"encoded-{os.getpid()}").open("a") as file:
            file.writelines(f"{key}\n" for key in keys)
        deadline = time.monotonic() + 20
        while len(list(Path().glob("encoded-*"))) < 2 and time.monotonic() < deadline:  # let the other arrive
            time.sleep(0.05)
        return encode(self, keys, *arguments, **options)

    cache.FeatureCache._encode = noted


@pytest.mark.slow
@pytest.mark.parametrize("who", ["ranks", "runs"])
def test_processes_share_the_work_of_filling_the_cache(run, empty_cache, who):
    arguments = run.arguments("scenes_rankvr", "--trainer.callbacks", "[]")
    if who == "ranks":
        succeed(*start_ranks(arguments, prepare=note_what_is_encoded))
    else:
        succeed(*[start([*arguments, "--seed_everything", seed], note_what_is_encoded) for seed in (1, 2)])
    one, other = (
        {key for key in path.read_text().splitlines() if key.endswith(".png")}
        for path in Path().glob("encoded-*")
    )
    assert len(one) + len(other) == len(one | other) == 40
    assert min(len(one), len(other)) > 0


@pytest.mark.slow
def test_every_rank_stops_at_a_folder_that_holds_another_run(run):
    folder = run.experiment("scenes_rankvr")
    arguments = run.arguments(
        "scenes_rankvr", "--data.noise_ratio", 0.5, "--trainer.default_root_dir", folder
    )
    assert finish(*start_ranks(arguments)) == [2, 2]


@pytest.mark.parametrize("experiment", MODULES)
def test_bf16_gradients_point_where_float32_ones_do(run, experiment):
    exact, mixed = (
        torch.cat(
            [
                x.flatten()
                for x in torch.load(
                    run.experiment(experiment, *one_step(experiment), "--trainer.precision", precision)
                    / "gradients.pt"
                ).values()
            ]
        )
        for precision in ("32", "bf16")
    )
    assert 0 < (exact - mixed).norm() < 0.2 * exact.norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("experiment", MODULES)
def test_a_gpu_scores_a_checkpoint_as_the_cpu_does(run, experiment, precision):
    flags = ["--trainer.accelerator", "gpu", "--trainer.devices", 1, "--trainer.precision", precision]
    folder = run.experiment(experiment, *flags, "--model.recipe.chunk_size", 5, figures=True)
    for device in ("cpu", "gpu"):
        flags = ["--trainer.accelerator", device, "--trainer.devices", 1, "--trainer.precision", 32]
        run(
            "test",
            "--ckpt_path",
            folder / "checkpoints/last.ckpt",
            *flags,
            "--trainer.default_root_dir",
            device,
        )
    assert results("gpu")["metrics"] == pytest.approx(results("cpu")["metrics"], abs=7)  # one query of 16
