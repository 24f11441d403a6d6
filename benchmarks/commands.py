"""Every command as a user runs it, with real weights, on a small Scenes and one ten times its size."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Line, cold_cache, limit, new_folder, whole_command
from eigenlens.datamodules.scenes import write_scenes

SIZES = {"24 scenes": {"train": 2, "test": 1}, "240 scenes": {"train": 25, "test": 5}}


def commands(data: Path, scratch: Path) -> Iterator[Line]:
    yield limit("`eigenlens --help`", whole_command("eigenlens", ["--help"])._replace(gigabytes=None))
    yield limit("`eigenlens scenes`", whole_command("eigenlens", ["scenes", new_folder(scratch)]))
    lines: dict[str, Line] = {}
    for size, families in SIZES.items():
        write_scenes(root := new_folder(scratch), families)
        for label, arguments in _commands(root, scratch):
            lines.setdefault(label, {"Whole command": label})[size] = str(
                whole_command("eigenlens", arguments)
            )
    yield from lines.values()


def _commands(root: Path, scratch: Path) -> Iterator[tuple[str, list[object]]]:
    for module in ("fanoise", "taskformer", "sagat", "rankvr"):
        cold_cache(scratch)
        run = new_folder(scratch)
        flags = ["--data.root", root, "--trainer.max_steps", 3, "--trainer.default_root_dir", run]
        yield (
            f"`fit`, {module}: cold cache, 3 steps, evaluation",
            ["fit", "-c", f"experiments/scenes_{module}.yaml", *flags],
        )
    yield "`test`, rankvr", ["test", "--ckpt_path", run / "checkpoints" / "last.ckpt"]
    yield "`predict`, rankvr", ["predict", "--ckpt_path", run / "checkpoints" / "last.ckpt"]
    yield "`audit`, rankvr", ["audit", run]
    yield "`index`, rankvr", ["index", run, root / "images", "--out", run / "index"]
    yield (
        "`search`, rankvr",
        ["search", run / "index", "--image", root / "images" / "00000.png", "--text", "no star"],
    )
    yield "`export`, embeddings", ["export", run / "index", "--out", run / "vectors.parquet"]
