"""WebDataset tars and Hugging Face's Parquet, against the same data in files."""

import io
import json
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eigenlens
from eigenlens.datamodules import Pairs, Triplets
from eigenlens.sheets.review import Decision, Review
from tests.processes import start_ranks, succeed
from tests.running import assert_same_weights, results
from tests.shops import colour_shop
from tests.test_training import assert_same_gradients, one_step


def write_tar(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, content in members:
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))


def as_tars(table, folder):
    """As img2dataset writes them."""
    for number, start in enumerate(range(0, len(table), 40)):
        members = []
        for row in table[start : start + 40].itertuples():
            members += [
                (f"{row.sku}.png", Path("shop", row.filename).read_bytes()),
                (f"{row.sku}.txt", row.title.encode()),
            ]
            members += [
                (f"{row.sku}.json", json.dumps({"caption": row.title, "colour": row.colour}).encode())
            ]
        write_tar(Path(folder, f"{number:05}.tar"), members)
        table[start : start + 40].to_parquet(Path(folder, f"{number:05}.parquet"))
        Path(folder, f"{number:05}_stats.json").write_text("{}")


def as_parquet(table, folder, name=""):
    Path(folder).mkdir(parents=True, exist_ok=True)
    starts = range(0, len(table), 40)
    for number, start in enumerate(starts):
        rows = [
            {
                "image": {"bytes": Path("shop", row.filename).read_bytes(), "path": row.filename},
                "text": row.title,
                "colour": row.colour,
            }
            for row in table[start : start + 40].itertuples()
        ]
        path = Path(folder, f"{name}{number:05}-of-{len(starts):05}.parquet")
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=7)


FORMS = {"tars": as_tars, "parquet": as_parquet}


@pytest.fixture(params=FORMS)
def shards(request):
    table = colour_shop(110, wrong=15)
    FORMS[request.param](table, "shards")
    return table


def test_shards_give_the_weights_metrics_and_audit_of_files(run, shards, tiny_clip):
    flags = ["--data.noise_ratio", 0.2, "--model.recipe.lr", 0.01]
    files, sharded = (
        run.experiment("pairs", "--data.root", x, *flags, figures=True) for x in ("shop/shop.csv", "shards")
    )
    assert_same_weights(files, sharded)
    assert results(files)["metrics"] == results(sharded)["metrics"]
    assert results(files)["protocol"]["train_content"] == results(sharded)["protocol"]["train_content"]
    assert "data:image/jpeg" in (sharded / "report.html").read_text()
    one, other = (eigenlens.audit(x, backbone=tiny_clip).rows for x in ("shop/shop.csv", "shards"))
    assert one[["key", "probability", "colour"]].equals(other[["key", "probability", "colour"]])


def test_shards_use_the_cache_of_files_and_resume_exactly(run, shards, empty_cache):
    whole = run.experiment("pairs", "--data.root", "shop/shop.csv")
    cached = {path for path in empty_cache.rglob("*.arrow") if "identities" not in path.parent.name}
    half = run.experiment("pairs", "--data.root", "shards", "--trainer.max_epochs", 1)
    run("fit", "--ckpt_path", half, "--trainer.max_epochs", 2, "--trainer.default_root_dir", "rest")
    assert_same_weights(whole, "rest")
    assert cached == {path for path in empty_cache.rglob("*.arrow") if "identities" not in path.parent.name}


@pytest.mark.slow
def test_two_processes_with_workers_read_shards_as_one_reads_files(run, shards):
    flags = [*one_step("pairs_finetune"), "--data.root"]
    more = ["shards", "--data.num_workers", 1, "--trainer.default_root_dir", "two"]
    succeed(*start_ranks(run.arguments("pairs_finetune", *flags, *more)))
    assert_same_gradients(run.experiment("pairs_finetune", *flags, "shop/shop.csv"), "two")


def test_shards_are_indexed_and_cleaned_in_place(shards, tiny_clip):
    files, index = (
        eigenlens.Index.build(tiny_clip, x, f"{x[:4]}-index") for x in ("shop/shop.csv", "shards")
    )
    red = {"text": "red", "where": {"colour": "red"}}
    assert [hit.score for hit in index.search(**red)] == [hit.score for hit in files.search(**red)]
    assert index.search(image=index.paths[0], top=1)[0].path != index.paths[0]
    key = eigenlens.audit("shards", backbone=tiny_clip, out="found").rows.key[0]
    Review.record(Path("found/review.csv"), key, Decision("drop"))
    cleaned = eigenlens.audit("shards", backbone=tiny_clip, out="found").cleaned
    assert len(eigenlens.audit(cleaned, images="shards", backbone=tiny_clip).rows) == 109


@pytest.mark.parametrize("kept", [0.5, 0.9, "between samples", 0])
def test_a_truncated_shard_is_named(run, shards, kept):
    path = max(Path("shards").glob("00001[.-]*"))
    content = path.read_bytes()
    between = content.index(b".png\0", 2048) // 512 * 512 if path.suffix == ".tar" else 4
    path.write_bytes(content[: between if isinstance(kept, str) else int(kept * len(content))])
    assert f"{path.name} is truncated" in run.fails("fit", "shards")


def test_splits_are_folders_or_the_starts_of_names(run):
    table = colour_shop(110)
    parts = {"train": table[:90], "validation": table[90:98], "test": table[98:]}
    for name, rows in parts.items():
        as_tars(rows, f"tars/{name}")
        as_parquet(rows, "hub/data", f"{name}-")
    Path("hub/README.md").touch()
    for root in ("tars", "hub"):
        assert [len(Pairs(root).rows(name)) for name in ("train", "val", "test")] == [90, 8, 12]
    Path("hub/data/train-00001-of-00003.parquet").unlink()
    assert "one of 3 files, but only 2" in run.fails("fit", "hub")


def test_a_tar_can_hold_triplets_and_must_hold_pictures(run, data):
    picture = (data / "scenes/images/00000.png").read_bytes()
    members = [
        ("a/1.reference.png", picture),
        ("a/._1.txt", b"junk"),
        ("a/1.txt", "é".encode()),
        ("a/1.target.PNG", picture),
    ]
    write_tar(Path("own/train/0.tar"), members)
    (row,) = Triplets("own").rows("train")
    assert row.text == "é"
    assert eigenlens.core.containers.content(row.target) == picture
    write_tar(Path("own/train/1.tar"), [("2.txt", b"alone")])
    assert "1.tar: `2` has no picture" in run.fails("fit", "own")


def test_a_large_table_evaluates_a_part_of_val_and_test(monkeypatch):
    table = colour_shop(200)
    whole = {name: set(Pairs(table, images="shop").rows(name).number) for name in ("train", "val", "test")}
    monkeypatch.setattr(Pairs, "most_evaluated", 12)
    data = Pairs(table, images="shop")
    assert set(data.rows("train").number) == whole["train"]
    for name in ("val", "test"):
        assert len(data.rows(name)) == 12
        assert set(data.rows(name).number) < whole[name]
    assert "12 are evaluated" in data.notes[-1]
