import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from eigenlens.workflows import Job
from eigenlens.workflows.configs import SHIPPED
from eigenlens.workflows.grids import cells, read_spec
from tests.running import blank_report, results
from tests.test_benchmarks import assert_valid_submission

SPEC = """
extends: experiments/tables/scenes.yaml
rows:
  "=plain & simple": --config experiments/methods/infonce.yaml
  RankVR: --config experiments/methods/rankvr.yaml --model.losses.kcl.init_args.weight {weight}
columns:
  20% noise: --data.noise_ratio 0.2
seeds: [0, 1]
jobs: 1
"""


def quick(run, backbone="OpenClip"):
    flags = ["--data", run.data, "--model.backbone.name", run.backbones[backbone], "--trainer.max_epochs", 1]
    return [*flags, "--trainer.callbacks", "[]", "--trainer.enable_progress_bar", "false", "--out", "out"]


def test_a_table_reports_its_runs_and_repeats_only_what_changed(run, monkeypatch):
    Path("spec.yaml").write_text(SPEC.format(weight=0.1))
    printed = run("table", "spec.yaml", *quick(run))
    assert "4 runs" in printed
    assert "not the paper's data" in printed
    runs, table = pd.read_csv("out/runs.csv"), pd.read_csv("out/table.csv")
    values = pd.Series([results(folder)["metrics"]["test/recall@1"] for folder in runs.run[2:]])
    assert f"{values.mean():.1f} ± {values.std():.1f}" in Path("out/table.md").read_text()
    assert table.row.tolist() == ["'=plain & simple", "RankVR"]
    assert all(
        text in Path("out/table.tex").read_text() for text in (r"plain \& simple", r"20\% noise", r"$\pm$")
    )
    assert Path("out/table.png").read_bytes().startswith(b"\x89PNG")

    trained, build = [], Job.build
    monkeypatch.setattr(Job, "build", lambda self: trained.append(self.settings) or build(self))
    Path("spec.yaml").write_text(SPEC.format(weight=0.2))
    run("table", "spec.yaml", *quick(run))
    assert [settings["model.losses.kcl.weight"] for settings in trained] == [0.2, 0.2]


def test_a_misspelt_key_is_named(run):
    Path("spec.yaml").write_text("extends: experiments/tables/scenes.yaml\nseed: [1]")
    assert "'seed'" in run.fails("table", "spec.yaml")


@pytest.mark.slow
@pytest.mark.parametrize("spec", sorted(SHIPPED.glob("tables/*.yaml")), ids=lambda path: path.stem)
def test_every_row_of_every_shipped_spec_is_a_valid_and_distinct_run(spec, data):
    content = read_spec(spec)
    content.seeds, content.columns = [0], dict(list(content.columns.items())[-1:])
    for dataset in content.datasets.values():
        dataset.folder = {"colourways": "scenes"}.get(dataset.folder, dataset.folder)
    runs = [Job.from_arguments(cell.arguments).run.path for cell in cells(content, data, [])]
    assert len(set(runs)) == len(runs) > 1


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "backbone"), [("table1", "Blip2"), ("table1_clip", "OpenClip")])
def test_table_1_on_stand_ins(run, spec, backbone):
    Path("some").mkdir()
    for name in ("cirr", "fashion-iq"):
        Path("some", name).symlink_to(run.data / name)
    flags = [*quick(run, backbone), "--data", "some", "--seeds", 0, "--jobs", 2]
    measured, published = run("table", f"experiments/tables/{spec}.yaml", *flags).split("Published, not", 1)
    assert "30 runs" in measured
    assert all(part in measured for part in ("Measured: CIRR val", "Measured: FashionIQ val", "RankVR+"))
    assert "some/shoes is not there" in measured
    assert "82.01" in published
    for folder in set(pd.read_csv("out/runs.csv").query("dataset.str.startswith('CIRR')").run):
        assert_valid_submission(Path(folder), run.data / "cirr")


def test_table_1_runs_the_datasets_that_are_there_and_names_the_others(run):
    shutil.copytree(run.data / "cirr", "some/cirr", ignore=shutil.ignore_patterns("*.png"))
    flags = [*quick(run), "--data", "some"]
    Path("spec.yaml").write_text(
        "extends: experiments/tables/table1.yaml\nrows: {RankVR: ''}\ncolumns: {}\nseeds: [0]"
    )
    assert "None of the table's datasets" in run.fails("table", "spec.yaml", *flags)
    Path("some/shoes").symlink_to(run.data / "shoes")
    printed = run("table", "spec.yaml", *flags)
    for part in (
        "some/cirr has no pictures",
        "some/fashion-iq is not there",
        "Measured: Shoes test, frozen CLIP",
    ):
        assert part in printed
        assert part in Path("out/table.md").read_text()
    Path("out/table.tex").write_text("my own caption")
    assert "out/table.tex" in run.fails("table", "spec.yaml", *flags)
    run("table", "spec.yaml", *flags, "--overwrite")
    assert "Shoes" in Path("out/table.tex").read_text()


def test_rows_tuned_in_one_column_keep_their_settings_in_the_others(run, data, tiny_clip):
    base = f"-c scenes_rankvr --backbone {tiny_clip} --trainer.callbacks [] --trainer.max_epochs 1"
    spec = {
        "title": "Tuned once",
        "datasets": {"Scenes": {"args": base, "folder": "scenes", "metrics": {"R@1": "test/recall@1"}}},
        "rows": {"RankVR": ""},
        "columns": {"clean": "", "noisy": "--data.noise_ratio 0.5"},
        "seeds": [0, 1],
        "one_seed": ["clean"],
        "search": {"metric": "val/mrr", "trials": 2, "space": {"model.dropout": [0.25]}, "column": "noisy"},
    }
    Path("spec.yaml").write_text(json.dumps(spec))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("eigenlens.workflows.job.write_report", blank_report)
        patch.setattr("eigenlens.workflows.grids.tune", lambda *_: [({}, 0), ({"model.dropout": 0.25}, 1)])
        assert "(one for clean)" in run("table", "spec.yaml", "--data", data, "--out", "out")
    assert set(pd.read_csv("out/tuning.csv").column) == {"noisy"}
    runs = pd.read_csv("out/runs.csv")
    assert runs.column.tolist() == ["clean", "noisy", "noisy"]
    settings = [json.loads(Path(folder, "run.json").read_text())["settings"] for folder in runs.run]
    assert {x["model.dropout"] for x in settings} == {0.25}
    Path("spec.yaml").write_text(json.dumps(spec | {"one_seed": ["dirty"]}))
    assert "has no column dirty" in run.fails("table", "spec.yaml")
