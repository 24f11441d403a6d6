"""A stranger's files run no code. Trust comes only from the caller."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import eigenlens
from tests import tiny_vlms
from tests.running import checkpoint

MARK = Path("their-code-ran")


def commands(data):
    return [
        ["test", "--ckpt_path", "theirs"],
        ["fit", "--ckpt_path", "theirs"],
        ["audit", "theirs"],
        ["index", "theirs", data / "scenes/images", "--out", "index"],
        ["export", "theirs", "--out", "exported"],
    ]


def give(content, backbone):
    content["eigenlens"]["config"]["model"]["init_args"]["backbone"] = backbone
    content["eigenlens"]["model"]["settings"]["init_args"]["backbone"] = backbone
    Path("theirs/checkpoints").mkdir(parents=True, exist_ok=True)
    torch.save(content, "theirs/checkpoints/last.ckpt")


@pytest.fixture
def their_model(tmp_path):
    tiny_vlms.save("phi", folder := tmp_path / "phi")
    with (folder / "own.py").open("a") as code:
        code.write(f"\nopen({str(tmp_path / MARK)!r}, 'w').close()\n")
    return str(folder)


@pytest.mark.parametrize(
    "asked",
    [
        {"trust_remote_code": True},
        {"trust_remote_code": "true"},
        {"trust_remote_code": 1},
        {"trust_remote_code": ["yes"]},
        {"dict_kwargs": {"trust_remote_code": "on"}},
    ],
    ids=str,
)
@pytest.mark.parametrize("stamp", [1, 2])
def test_a_checkpoint_cannot_ask_for_remote_code(run, data, their_model, asked, stamp):
    if stamp == 1:
        stored = Path(__file__).parent / "stored/format-1/modules"
        shutil.copytree(stored / "data", "data")
        content = checkpoint(stored / "fanoise-run")
        content["eigenlens"]["model"] = {"settings": {"init_args": {}}}
    else:
        content = checkpoint(run.experiment("scenes_fanoise", "--trainer.max_steps", 1))
    give(
        content,
        {
            "class_path": "eigenlens.networks.VLM" if stamp == 1 else "eigenlens.backbones.VLM",
            "init_args": {"name": their_model} | asked,
        },
    )
    for command in commands(data):
        run.fails(*command)
    assert not MARK.exists()


def test_the_caller_can(their_model):
    with pytest.raises(eigenlens.InputError, match="brings its own code"):
        eigenlens.load(their_model)
    assert not MARK.exists()
    eigenlens.load(their_model, changes={"backbone.trust_remote_code": True}).save("saved")
    assert MARK.exists()
    with pytest.raises(eigenlens.InputError, match="brings its own code"):
        eigenlens.load("saved")
    assert eigenlens.load("saved", trust=True).encode_queries(text="a").shape == (1, 32)


@pytest.mark.parametrize(
    "backbone", [{"class_path": "their.Net", "init_args": {}}, "their.Net", "${data.init_args.root}"]
)
def test_a_checkpoint_cannot_name_a_class(run, data, backbone):
    Path("their.py").write_text(f"open({str(MARK)!r}, 'w').close()")
    give(checkpoint(run.experiment("scenes_rankvr")), backbone)
    assert "--trust_checkpoint" in [run.fails(*command) for command in commands(data)][1]
    assert not MARK.exists()


def test_nor_can_its_data_or_a_saved_model(run, tiny_clip):
    Path("their.py").write_text(f"open({str(MARK)!r}, 'w').close()")
    content = checkpoint(run.experiment("scenes_taskformer"))
    content["eigenlens"]["config"]["data"]["init_args"]["augmentation"] = "their.Thing"
    torch.save(content, "theirs.ckpt")
    assert "--trust_checkpoint" in run.fails("test", "--ckpt_path", "theirs.ckpt")
    eigenlens.load(tiny_clip).save("saved")
    header = json.loads(Path("saved/eigenlens.json").read_text())
    header["settings"]["class_path"] = "their.Thing"
    Path("saved/eigenlens.json").write_text(json.dumps(header))
    assert "--trust_checkpoint" in run.fails("export", "saved", "--out", "exported")
    assert not MARK.exists()


def test_pickled_objects_and_damaged_checkpoints_are_refused(run):
    content = checkpoint(folder := run.experiment("scenes_rankvr"))
    whole = (folder / "checkpoints/last.ckpt").read_bytes()
    torch.save(content | {"object": Path("x")}, "pickled.ckpt")
    torch.save({"eigenlens": {"format": 2}}, "hollow.ckpt")
    for size in (0, 100, len(whole) // 2):
        Path(f"{size}.ckpt").write_bytes(whole[:size])
    for path in Path().glob("*.ckpt"):
        assert f"{path} is damaged" in run.fails("test", "--ckpt_path", path)
