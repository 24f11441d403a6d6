"""Several processes give what one gives, and so does mixed precision."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import eigenlens
from eigenlens.backbones.open_clip.towers import VisionTransformerTower
from eigenlens.losses.decoder import CaptionDecoder
from eigenlens.models import PairGraph
from tests import tiny
from tests.processes import finish, free_port, start, start_ranks, succeed
from tests.running import MODULES, results
from tests.shops import colour_shop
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


@pytest.mark.slow
def test_two_nodes_through_torchrun(run):
    flags = [*one_step("scenes_sagat"), *ODD]
    arguments = run.arguments(
        "scenes_sagat", *flags, "--trainer.num_nodes", 2, "--trainer.default_root_dir", "two"
    )
    torchrun = [
        Path(sys.executable).with_name("torchrun"),
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    nodes = [
        subprocess.Popen([*torchrun, f"--node-rank={at}", "-m", "eigenlens", *arguments], env=environment)
        for at in range(2)
    ]
    try:
        assert [node.wait(240) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert_same_gradients(run.experiment("scenes_sagat", *flags), "two")


def count_rows():
    """Of the pair graphs and of the caption decoder, in training."""
    for kind in (PairGraph, CaptionDecoder):

        def counted(self, first, second, forward=kind.forward):
            if torch.is_grad_enabled():
                with Path(f"rows-{os.environ.get('RANK', 'alone')}").open("a") as file:
                    print(len(first.values if isinstance(first, tuple) else first), file=file)
            return forward(self, first, second)

        kind.forward = counted


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["scenes_sagat", "scenes_taskformer"])
def test_each_of_two_processes_does_half_of_the_work(run, experiment):
    arguments = run.arguments(experiment, *one_step(experiment), "--trainer.default_root_dir")
    succeed(start([*arguments, "one"], count_rows))
    succeed(*start_ranks([*arguments, "two"], prepare=count_rows))
    alone, *shares = (sum(map(int, Path(f"rows-{name}").read_text().split())) for name in ("alone", 0, 1))
    assert alone > 16
    assert shares == [-(-alone // 2)] * 2


TOWERS = {
    "batch_norm": {"vision_cfg": {"image_size": 32, "layers": [1] * 4, "width": 8}},
    "coca": {},
}


@pytest.mark.parametrize("way", ["chunks", pytest.param("processes", marks=pytest.mark.slow)])
@pytest.mark.parametrize("tower", TOWERS)
def test_other_towers_get_the_whole_batchs_gradient(run, tower, way):
    name = tiny.coca(Path("base")) if tower == "coca" else tiny.clip(Path("base"), **TOWERS[tower])
    flags = [*one_step("pairs_finetune"), "--model.backbone.name", name]
    if way == "chunks":
        other = run.experiment("pairs_finetune", *flags, "--model.recipe.chunk_size", 4)
    else:
        flags += ["--trainer.max_steps", 2]  # DDP finds unused weights in the second step
        succeed(
            *start_ranks(
                run.arguments("pairs_finetune", *flags, "--trainer.default_root_dir", other := "two")
            )
        )
    one, two = (
        torch.cat([x.flatten() for x in torch.load(Path(folder, "gradients.pt")).values()])
        for folder in (run.experiment("pairs_finetune", *flags), other)
    )
    assert (
        one - two
    ).norm() < 0.01 * one.norm()  # a random ResNet's pictures nearly coincide, which costs digits


def test_gradient_checkpointing_and_stems_that_run_again_change_no_gradient(run, monkeypatch):
    flags, kept = [*one_step("scenes_fanoise"), "--model.recipe.chunk_size", 2, "--data.cache", "false"], []

    def trained(*more):
        kept.append(0)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: kept.append(kept.pop() + x.nbytes) or x, lambda x: x
        ):
            return run.experiment("scenes_fanoise", *flags, *more)

    plain = trained()
    monkeypatch.setattr("eigenlens.lightning_modules.embedding.STEM_BYTES", 1)
    assert_same_gradients(plain, trained("--model.backbone.gradient_checkpointing", "true"))
    assert kept[1] < kept[0] / 3


def test_index_and_audit_share_their_work_among_devices(tiny_clip, monkeypatch, empty_cache):
    colour_shop(120)
    monkeypatch.setattr("eigenlens.search.resuming.STRETCH", 10)
    monkeypatch.setattr("eigenlens.models.replicas.PIECE", 10)
    stem, towers = VisionTransformerTower.stem, set()
    monkeypatch.setattr(VisionTransformerTower, "stem", lambda self, raw: towers.add(self) or stem(self, raw))

    def both(devices):
        towers.clear()
        options = {"devices": devices, "precision": 32, "device": "cpu"}
        index = eigenlens.Index.build(tiny_clip, "shop/photos", f"index{devices}", **options)
        found = eigenlens.audit("shop/shop.csv", backbone=tiny_clip, data={"cache": False}, **options)
        assert len(towers) == 2 * devices
        return dict(index.search(text="red", top=120)), dict(
            zip(found.rows.row, found.rows.probability, strict=True)
        )

    for one, two in zip(both(1), both(2), strict=True):
        assert one == pytest.approx(two, abs=1e-3)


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
