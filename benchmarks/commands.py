"""Every command and Python name, with real weights, on a small Scenes and one ten times its size."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from shutil import copytree

import eigenlens
from benchmarks.measuring import Line, Measured, cold_cache, limit, new_folder, now, whole_command
from eigenlens.datamodules.scenes import write_scenes

SIZES = {"32 scenes": {"train": 2, "val": 1, "test": 1}, "320 scenes": {"train": 30, "val": 5, "test": 5}}


def commands(data: Path, scratch: Path) -> Iterator[Line]:
    yield limit("`eigenlens --help`", whole_command("eigenlens", ["--help"])._replace(gigabytes=None))
    yield limit("`eigenlens scenes`", whole_command("eigenlens", ["scenes", new_folder(scratch)]))
    lines: dict[str, Line] = {}
    for size, families in SIZES.items():
        write_scenes(root := new_folder(scratch), families)
        for label, arguments in _commands(root, scratch):
            took = whole_command("eigenlens", arguments)
            lines.setdefault(label, {"Whole command": label})[size] = str(took)
    yield from lines.values()


def python_names(data: Path, scratch: Path) -> Iterator[Line]:
    """In one process that has imported the libraries. Only ``fit`` has a cold cache."""
    import_module("eigenlens.workflows.fitting")
    lines: dict[str, Line] = {}
    for size, families in SIZES.items():
        write_scenes(root := new_folder(scratch), families)
        cold_cache(scratch)
        start = now()
        for label in _names(root, new_folder(scratch)):
            lines.setdefault(label, {"Python": label})[size] = str(Measured(now() - start))
            start = now()
    yield from lines.values()


def _commands(root: Path, scratch: Path) -> Iterator[tuple[str, list[object]]]:
    for module in ("fanoise", "taskformer", "sagat", "rankvr"):
        cold_cache(scratch)
        run = new_folder(scratch)
        flags = ["--data.root", root, "--trainer.max_steps", 3, "--trainer.default_root_dir", run]
        yield f"`fit`, {module}: cold cache, 3 steps, evaluation", ["fit", "-c", f"scenes_{module}", *flags]
    for command in ("validate", "test", "predict"):
        yield f"`{command}`", [command, "--ckpt_path", run]
    yield "`compare`", ["compare", run, copytree(run, f"{run}-copy"), "--out", run / "compare.html"]
    yield "`audit`", ["audit", run]
    yield "`index`", ["index", run, root / "images", "--out", run / "index"]
    yield "`search`", ["search", run / "index", "--image", root / "images/00000.png", "--text", "no star"]
    yield "`export`, embeddings", ["export", run / "index", "--out", run / "vectors.parquet"]
    yield "`export`, ONNX", ["export", run, "--format", "onnx", "--out", run / "onnx"]
    yield "`cache`", ["cache"]


def _names(root: Path, out: Path) -> Iterator[str]:
    """Each label follows its work."""
    run = eigenlens.fit(root, out=out / "run", quiet=True)
    yield "`fit`, the whole `triplets` recipe"
    model = eigenlens.load(run)
    yield "`load`"
    eigenlens.evaluate(model, root)
    yield "`evaluate`"
    eigenlens.compare(run, copytree(run.path, out / "copy"))
    yield "`compare`"
    eigenlens.audit(run, out=out / "audit")
    yield "`audit`"
    model.encode_targets(photos := sorted((root / "images").iterdir()))
    yield "`encode_targets`, every picture"
    eigenlens.Index.build(model, photos, out / "index")
    yield "`Index.build`"
    index = eigenlens.Index.open(out / "index")
    yield "`Index.open`"
    index.search(photos[0], "no star")
    yield "`search`"
    index.search_many(photos, "no star")
    yield "`search_many`, every picture"
