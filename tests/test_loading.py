"""Batches on their way from the loader's workers."""

import multiprocessing
import resource
from functools import partial

import pytest
import torch
from torch.utils._pytree import tree_leaves

from eigenlens.datamodules.loading import loaders, packing
from eigenlens.lightning_modules import wiring
from eigenlens.workflows import Job
from tests.processes import start, succeed
from tests.running import assert_same_weights

MANY_CHUNKS = ["--model.recipe.chunk_size", 1, "--data.cache", "false", "--data.batch_size", 36]


@pytest.fixture
def data_of_vlm(run):
    job = Job.from_arguments(run.arguments("scenes_fanoise", *MANY_CHUNKS, "--data.num_workers", 3))
    job.build()
    job.module.trainer = job.trainer
    job.data.collation = job.module.prepare(job.data.samples, job.data.parts, False)
    return job.data


def test_a_packed_batch_is_one_tensor_and_unpacks_to_the_same(data_of_vlm):
    batch = data_of_vlm.train_dataloader().dataset[0]
    packed = packing.pack(batch)
    assert not any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(packed.layout))
    pairs = list(zip(tree_leaves(batch), tree_leaves(packed.unpack(torch.device("cpu"))), strict=True))
    assert len(pairs) > 200
    for before, after in pairs:
        assert torch.equal(before, after) if isinstance(before, torch.Tensor) else before == after


@pytest.mark.parametrize(("room", "workers", "each"), [(2.5, 0, None), (4.5, 2, 1), (7.5, 3, 1), (100, 3, 2)])
def test_the_batches_that_wait_fit_their_budget(data_of_vlm, monkeypatch, room, workers, each):
    size = packing.size_of(data_of_vlm.train_dataloader().dataset[0])
    monkeypatch.setattr(loaders, "PREFETCH_BYTES", int(room * size))
    loader = data_of_vlm.train_dataloader()
    assert (loader.num_workers, loader.prefetch_factor) == (workers, each)


def few_files(method):
    multiprocessing.set_start_method(method, force=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["forkserver", "spawn"])
@pytest.mark.parametrize(
    ("experiment", "flags"), [("scenes_fanoise", MANY_CHUNKS), ("scenes_taskformer", [])]
)
def test_workers_change_nothing_and_need_few_open_files(run, experiment, flags, method):
    arguments = run.arguments(
        experiment, *flags, "--data.num_workers", 2, "--trainer.default_root_dir", "workers"
    )
    succeed(start(arguments, partial(few_files, method)))
    assert_same_weights("workers", run.experiment(experiment, *flags), 1e-5)


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_large_table_is_cached_only_once_a_second_epoch_follows(run, monkeypatch, epochs):
    monkeypatch.setattr(wiring, "LARGE", 20)
    fill, steps = wiring.Wiring._fill_cache, []
    monkeypatch.setattr(
        wiring.Wiring, "_fill_cache", lambda self: steps.append(self.data.state_dict()) or fill(self)
    )
    run.experiment("scenes_rankvr", "--trainer.max_epochs", epochs)
    assert steps == [{"batches_done": 3}] * (epochs - 1)


@pytest.mark.parametrize(
    ("platform", "default", "used"),
    [("linux", "forkserver", "fork"), ("linux", "spawn", "spawn"), ("darwin", "spawn", "spawn")],
)
def test_workers_are_forked_on_linux_unless_the_user_chose(monkeypatch, platform, default, used):
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda: default)
    monkeypatch.setattr(loaders.sys, "platform", platform)
    assert loaders._start_method() == used
