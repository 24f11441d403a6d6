"""Every fit says whether it helped, never keeps a worse model, and can be compared and continued."""

import json
import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import eigenlens
from eigenlens.callbacks import choice
from eigenlens.workflows.schedules import Schedule
from tests import tiny
from tests.processes import finish, start, start_ranks, succeed
from tests.running import assert_same_weights, checkpoint, results

LEARNS = ["--model.recipe.lr", 0.003, "--model.temperature", 0.1, "--model.recipe.average", 0]
LEARNS += ["--data.batch_size", 30, "--trainer.max_epochs", 30, "--trainer.check_val_every_n_epoch", 10]


@pytest.fixture
def shop():
    """Train, val and test are the same 60 rows, so a tiny model can gain on all by learning them."""
    rng, rows = np.random.default_rng(0), []
    Path("shop").mkdir()
    for at in range(60):
        Image.fromarray(rng.integers(256, size=(2, 2, 3), dtype=np.uint8)).resize((32, 32)).save(
            f"shop/{at}.png"
        )
        rows.append((f"{at}.png", tiny.sentence(rng), ["<b>acme</b>", "zeta", "zeta"][at % 3]))
    table = pd.DataFrame(rows, columns=["image", "text", "Brand"])
    for split in ("train", "val", "test"):
        table.to_csv(f"shop/{split}.csv", index=False)
    return table


def arguments(run, out, *flags, table="shop"):
    quick = ["--trainer.precision", 32, "--trainer.callbacks", "[]", "--trainer.enable_progress_bar", "false"]
    return [
        "fit",
        table,
        "--backbone",
        run.backbones["OpenClip"],
        *quick,
        "--trainer.default_root_dir",
        out,
        *flags,
    ]


def fit(run, *given, **options):
    return run(*arguments(run, *given, **options))


def test_a_gain_is_shown_with_its_interval_and_by_column(run, shop, tiny_clip):
    printed, found = fit(run, "a", *LEARNS, "--data.by", "brand"), results("a")
    untrained = eigenlens.evaluate(tiny_clip, "shop", precision=32).metrics
    assert {name: found["untrained"][name] for name in untrained} == untrained
    assert list(found["untrained"]) == list(found["metrics"]) == list(found["gain_intervals"])
    before, after = (found[x]["test/rsum"] for x in ("untrained", "metrics"))
    low, high = found["gain_intervals"]["test/rsum"]
    assert 0 < low < after - before < high
    sentence = f"Training helped: test/rsum went from {before:.2f} to {after:.2f}"
    page = BeautifulSoup(Path("a/report.html").read_text(), "html.parser")
    assert sentence in printed
    assert sentence in page.select(".verdict")[1].text
    assert f"{low:+.2f} to {high:+.2f}" in page.select_one("table").text
    assert "<b>acme</b>" in page.text
    assert Path("a/figures/curves.pdf").read_bytes().startswith(b"%PDF")

    queries = pd.read_parquet("a/queries.parquet").query("split == 'test' and task == 't2i'")
    acme = queries[queries.row % 3 == 2]
    assert found["by"]["brand"]["<b>acme</b>"]["queries"] == len(acme) == 20
    for section, column in (("metrics", "rank"), ("untrained", "untrained_rank")):
        mrr = found["by"]["brand"]["<b>acme</b>"][section]["test/t2i_mrr"]
        assert mrr == pytest.approx(100 * (1 / acme[column]).mean())
    run("predict", "--ckpt_path", "a", "--trainer.precision", 32)
    lines = [json.loads(x) for x in Path("a/predictions_test.jsonl").read_text().splitlines()][:60]
    assert [min(x["rank"] for x in line["answers"]) for line in lines] == queries["rank"].tolist()
    assert "`Brand`" in run.fails("fit", "shop", "--data.by", "colour")


def test_test_never_chooses_and_harmful_training_is_dropped_or_shouted(run, shop):
    fit(run, "good", *LEARNS)
    shop.assign(text=np.roll(shop.text, 1)).to_csv("shop/test.csv", index=False)
    fit(run, "same", *LEARNS)
    assert_same_weights("good", "same")

    shop.to_csv("shop/test.csv", index=False)
    shop.assign(text=np.roll(shop.text, 1)).to_csv("shop/train.csv", index=False)
    assert "Kept the starting weights" in fit(run, "kept", *LEARNS, "--start", "good")
    assert results("kept")["metrics"] == results("kept")["untrained"]
    assert results("kept")["metrics"]["test/rsum"] == results("good")["metrics"]["test/rsum"]
    assert_same_weights("good", "kept")
    assert "WARNING: training made the model WORSE" in fit(
        run, "last", *LEARNS, "--start", "good", "--choose", "false"
    )


def test_a_blend_is_what_gets_stored_and_training_goes_on_from_the_last_weights(run, shop, monkeypatch):
    monkeypatch.setattr(choice, "BLENDS", (0.75,))
    only_last = ["--trainer.check_val_every_n_epoch", 100]
    assert "epoch 30 of 30, blended 75% to 25%" in fit(run, "blend", *LEARNS, *only_last)
    fit(run, "start", *LEARNS, "--choose", "false", "--model.recipe.lr", 0)
    fit(run, "last", *LEARNS, "--choose", "false")
    first, last, blend = (eigenlens.load(x).trained_parameters() for x in ("start", "last", "blend"))
    torch.testing.assert_close(blend, {name: 0.25 * first[name] + 0.75 * last[name] for name in last})
    assert eigenlens.evaluate("blend", precision=32).metrics.items() <= results("blend")["metrics"].items()

    longer = ["fit", "--ckpt_path", "blend/checkpoints/last.ckpt", "--trainer.max_epochs"]
    run(*longer, 35, "--trainer.default_root_dir", "longer")
    fit(run, "straight", *LEARNS, *only_last, "--trainer.max_epochs", 35)
    ends = [checkpoint(x)["eigenlens"]["last"] for x in ("longer", "straight")]
    torch.testing.assert_close(*ends, atol=0, rtol=0)
    assert pd.read_csv("longer/metrics.csv").step.iloc[[0, -1]].tolist() == [0, 69]
    assert "already finished" in run(*longer, 35, "--trainer.default_root_dir", "longer")
    assert "already finished" in run("fit", "--ckpt_path", "longer")
    assert "It has reached 30" in run.fails(*longer, 20)
    assert "another run" in run.fails(*longer, 35, "--trainer.default_root_dir", "blend")


def test_a_one_cycle_run_can_go_on(run):
    first = run.experiment("scenes_rankvr", "--model.recipe.schedule", "one_cycle")
    run("fit", "--ckpt_path", first, "--trainer.max_epochs", 3, "--trainer.default_root_dir", "more")
    assert 2 * results("more")["protocol"]["steps"] == 3 * results(first)["protocol"]["steps"]


def test_a_finished_run_starts_one_on_new_data(run, shop):
    fit(run, "first", *LEARNS)
    before = Path("first/checkpoints/last.ckpt").read_bytes()
    second = eigenlens.fit(
        {"train": shop[:30], "test": shop}, images="shop", start="first", epochs=1, quiet=True
    )
    assert second.untrained["test/rsum"] == results("first")["metrics"]["test/rsum"]
    assert second.results()["protocol"]["steps"] == 1
    assert "another run" in run.fails(
        "fit", "shop", "--start", "first", "--trainer.default_root_dir", "first", "--overwrite"
    )
    assert "--ckpt_path" in run.fails("test", "shop", "--start", "first")
    assert Path("first/checkpoints/last.ckpt").read_bytes() == before


def test_val_is_cut_from_train_and_the_schedule_follows_the_data_unless_it_is_given(run, shop):
    Path("shop/val.csv").unlink()
    shop[:8].to_csv("shop/test.csv", index=False)
    flags = ["--data.batch_size", 8, "--data.val_share", 0.4, "--schedule.steps", 30, "--schedule.epochs", 2]
    assert "training rows are set aside as val" in fit(run, "fitted", *flags)
    protocol, aside = results("fitted")["protocol"], pd.read_csv("fitted/split.csv")
    assert len(aside) == protocol["val"]["rows"] == 60 - protocol["train_rows"]
    assert "overlap" not in protocol["val"]
    assert 30 <= protocol["steps"] <= 45
    assert len(eigenlens.audit("fitted").rows) == 60
    fit(run, "given", *flags, "--trainer.max_steps", 70)
    assert results("given")["protocol"]["steps"] == 70
    assert [Schedule(4, 100, 20).fitted(rows, 10) for rows in (3, 100, 10_000)] == [20, 10, 4]


def test_a_handful_of_rows_keeps_the_start_and_a_short_finetune_leaves_its_warm_up(run, shop):
    shop[:6].to_csv("shop/few.csv", index=False)
    printed = fit(run, "few", "-c", "pairs_finetune", "--trainer.max_steps", 10, table="shop/few.csv")
    assert "Kept the starting weights: to show a gain" in printed
    assert checkpoint("few")["lr_schedulers"][0]["_last_lr"][0] == 0  # the cosine's end


def test_compare(run, shop):
    logger = "{class_path: lightning.pytorch.loggers.TensorBoardLogger, init_args: {save_dir: board}}"
    fit(run, "a", *LEARNS, "--model.recipe.lr", 0, "--trainer.logger", logger)
    fit(run, "b", *LEARNS)
    (events,) = Path("board").rglob("hparams.yaml")
    assert "model.recipe.lr: 0.0" in events.read_text()
    assert EventAccumulator(str(events.parent)).Reload().Scalars("val/rsum")[0].value == pytest.approx(
        results("a")["untrained"]["val/rsum"]
    )
    printed, found = run("compare", "a", "b", "--out", "page.html"), eigenlens.compare("a", "b")
    line = found.metrics.set_index(["run", "metric"]).loc["b", "test/rsum"]
    assert [line.low, line.high] == results("b")["gain_intervals"]["test/rsum"]  # since `a` is untrained
    assert f"{line.gain:+.2f} ({line.low:+.2f} to {line.high:+.2f})*" in printed
    assert found.settings.to_dict("index") == {"model.recipe.lr": {"a": "0", "b": "0.003"}}
    ratios = found.queries["rank"] / found.queries.first_rank
    assert ratios.is_monotonic_increasing
    page = BeautifulSoup(Path("page.html").read_text(), "html.parser")
    assert f"b: {(ratios < 1).sum()} of 120 queries gained" in page.text
    assert len(page.select(".cards:has(.right) img")) == 6

    shop[:50].to_csv("shop/test.csv", index=False)
    fit(run, "c", "--trainer.max_epochs", 1)
    assert "the queries or the gallery" in run.fails("compare", "a", "c")
    assert "two different runs" in run.fails("compare", "a", "a")
    assert "not the folder of a finished run" in run.fails("compare", "a", "shop")


def test_a_table_tunes_every_method_alike_and_marks_the_best(run, shop, tiny_clip):
    base = f"-c pairs --backbone {tiny_clip} --choose false --trainer.callbacks [] --trainer.precision 32 "
    base += " ".join(map(str, LEARNS))
    spec = {
        "title": "100% tuned",
        "datasets": {
            "Shop": {
                "args": f"{base} --model.recipe.lr 0",
                "folder": "shop",
                "metrics": {"rSum": "test/rsum"},
            }
        },
        "rows": {"plain": "", "twin": "--model.recipe.eps 2e-8", "start": ""},
        "untrained": ["start"],
        "seeds": [0, 1],
        "search": {
            "metric": "val/rsum",
            "trials": 3,
            "space": {"model.recipe.lr": {"low": 0.002, "high": 0.005}},
        },
    }
    Path("my spec.yaml").write_text(json.dumps(spec))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "eigenlens.workflows.job.write_report", lambda folder, *_: (folder / "report.html").touch()
        )
        run("table", "my spec.yaml", "--data", ".", "--out", "out")
    trials, runs = pd.read_csv("out/tuning.csv"), pd.read_csv("out/runs.csv")
    assert trials.row.value_counts().to_dict() == {"plain": 3, "twin": 3}
    for row, tried in trials.groupby("row"):
        best = tried.loc[tried["val/rsum"].idxmax()]
        assert tried.chosen.sum() == best.chosen == 1
        for folder in runs[runs.row == row].run:
            rate = json.loads(Path(folder, "run.json").read_text())["settings"]["model.recipe.lr"]
            assert best.arguments.endswith(f"={rate}")
    latex = Path("out/table.tex").read_text()
    lines = {line.split(" & ")[0]: line for line in latex.splitlines()}
    assert all(r"\textbf" in lines[row] or r"\dagger" in lines[row] for row in ("plain", "twin"))
    assert r"\textbf" in latex
    assert r"\textbf" not in lines["start"]
    assert r"\dagger" not in lines["start"]
    assert r"\label{tab:my-spec}" in latex
    assert r"\caption{100\% tuned. Shop. Mean $\pm$ s.d. over 2 seeds" in latex
    Path("my spec.yaml").write_text(json.dumps(spec | {"search": spec["search"] | {"metric": "test/rsum"}}))
    assert "must be one of val's" in run.fails("table", "my spec.yaml")


def prefer_early_epochs(kill=False):
    """So that the weights to keep are not the last. With `kill`, the process dies when it would choose."""
    merit = choice.merit
    choice.merit = lambda result: 1 - merit(result)
    if kill:
        choice.Choice.choose = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_the_choice_survives_a_kill_and_is_the_same_on_two_processes(run, shop):
    flags = [*LEARNS, "--model.dropout", 0, "--model.recipe.average", 0.5, "--trainer.accelerator", "cpu"]
    succeed(start(arguments(run, "whole", *flags), prefer_early_epochs))
    assert results("whole")["choice"]["epoch"] == 10
    assert finish(start(arguments(run, "killed", *flags), partial(prefer_early_epochs, True))) == [-9]
    succeed(start(arguments(run, "killed", *flags), prefer_early_epochs))
    assert_same_weights("whole", "killed")
    assert results("killed")["untrained"] == results("whole")["untrained"]
    succeed(*start_ranks(arguments(run, "two", *flags), prepare=prefer_early_epochs))
    assert results("two")["choice"] == results("whole")["choice"]
    assert results("two")["metrics"] == pytest.approx(results("whole")["metrics"], abs=4)
