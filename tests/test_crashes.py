"""Kills and full disks, for each of the four modules."""

import json
import os
import resource
import signal
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
import torch

from tests.processes import finish, start
from tests.running import MODULES, assert_same_weights, blank_report, checkpoint, results

pytestmark = pytest.mark.slow

SAVE_EACH_STEP = ["--trainer.callbacks", "[{class_path: LastCheckpoint, init_args: {minutes: 0}}]"]


def strike(number, moment):
    """Send this process a signal in its fourth step, or while it writes a second shard or checkpoint."""
    from eigenlens.lightning_modules import RetrievalModule

    fsync, record, calls = os.fsync, RetrievalModule._record, count(1)

    def syncing(descriptor):
        if moment in str(Path(f"/proc/self/fd/{descriptor}").readlink()) and next(calls) == 2:
            os.kill(os.getpid(), number)
        fsync(descriptor)

    def recording(module, *arguments):
        if moment == "step" and module.global_step == 3:
            os.kill(os.getpid(), number)
        record(module, *arguments)

    os.fsync, RetrievalModule._record = syncing, recording


@pytest.mark.parametrize("experiment", MODULES)
def test_a_killed_run_ends_as_an_unbroken_one(run, monkeypatch, experiment):
    monkeypatch.setattr("eigenlens.workflows.job.write_report", blank_report)
    size = 3 if "taskformer" in experiment else 6  # six or eight steps to an epoch
    flags = ["--data.batch_size", size, "--data.noise_ratio", 0.3, "--trainer.max_epochs", 2]
    whole = run.experiment(experiment, *flags)
    for number in (signal.SIGKILL, signal.SIGTERM):
        folder = Path(number.name)
        monkeypatch.setenv("EIGENLENS_CACHE", str(Path(f"cache-{folder}").resolve()))
        saver = SAVE_EACH_STEP if number == signal.SIGKILL else ["--trainer.callbacks", "[]"]
        arguments = run.arguments(experiment, *flags, *saver, "--trainer.default_root_dir", folder)
        for moment in (".arrow", "step", "last.ckpt"):
            handled = number == signal.SIGTERM and moment != ".arrow"  # only training catches the signal
            expected = 128 + number if handled else -number
            assert finish(start(arguments, partial(strike, number, moment))) == [expected], moment
            assert not (folder / "results.json").exists()
            if moment == "step":
                assert checkpoint(folder)["global_step"] == (3 if number == signal.SIGKILL else 4)
        run(*arguments)
        assert_same_weights(whole, folder)
        assert results(whole)["metrics"] == results(folder)["metrics"]
        pd.testing.assert_frame_equal(
            *(pd.read_csv(path / "metrics.csv") for path in (whole, folder)), check_like=True
        )
        assert not list(folder.rglob("*.partial"))


def fill_the_disk_after_one_checkpoint():
    save = torch.save

    def saving(content, file):
        if Path("run/checkpoints/last.ckpt").exists():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        save(content, file)

    torch.save = saving


@pytest.mark.parametrize("experiment", MODULES)
def test_a_failed_write_is_named_and_leaves_the_last_checkpoint(run, experiment):
    arguments = run.arguments(experiment, *SAVE_EACH_STEP, "--trainer.default_root_dir", "run")
    assert finish(start(arguments, fill_the_disk_after_one_checkpoint)) == [2]
    assert "last.ckpt: File too large. Any earlier version is intact" in Path("errors.log").read_text()
    assert checkpoint("run")["global_step"] == 1
    assert [path.name for path in Path("run/checkpoints").iterdir()] == ["last.ckpt"]


def test_an_interrupted_table_carries_on(run):
    shared = run.arguments("scenes_rankvr", "--trainer.callbacks", "[]", "--trainer.max_epochs", 1)[1:]
    datasets = {"Scenes": {"args": " ".join(shared), "folder": "scenes", "metrics": {"R@1": "test/recall@1"}}}
    spec = {
        "title": "T",
        "datasets": datasets,
        "rows": {"short": "", "long": "--trainer.max_epochs 2"},
        "seeds": [0],
    }
    Path("spec.yaml").write_text(json.dumps(spec))
    arguments = ["table", "spec.yaml", "--data", run.data]
    assert finish(start(arguments, partial(strike, signal.SIGKILL, "step"))) == [-signal.SIGKILL]
    (finished,) = Path("runs").glob("*/results.json")
    written = finished.stat().st_mtime_ns
    assert "| long" in run(*arguments)
    assert finished.stat().st_mtime_ns == written
    assert len(list(Path("runs").glob("*/results.json"))) == 2
