"""Zero-shot Flickr8k retrieval, whole commands, against CLIP_benchmark."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import CLIP, DTYPE, Line, agree, cold_cache, new_folder, race, whole_command
from eigenlens.core.files import read_json
from eigenlens.datamodules import Flickr8k


def zero_shot(data: Path, scratch: Path) -> Iterator[Line]:
    pairs, folder = Flickr8k(str(data / "flickr8k")).read_pairs("test"), new_folder(scratch)
    lines = [f"{Path(str(pair.target.image)).name},{pair.query.text}\n" for pair in pairs]
    (folder / "captions.txt").write_text("image,caption\n" + "".join(lines))
    arguments: list[object] = ["eval", "--dataset", "flickr8k", "--model", CLIP, "--pretrained", "openai"]
    arguments += [
        "--dataset_root",
        Path(str(pairs[0].target.image)).parent,
        "--annotation_file",
        folder / "captions.txt",
    ]
    arguments += [
        "--recall_k",
        1,
        5,
        10,
        "--batch_size",
        64,
        "--num_workers",
        1,
        "--output",
        folder / "theirs.json",
    ]
    theirs = whole_command("clip_benchmark.cli", [*arguments, *([] if DTYPE else ["--no_amp"])])
    found = read_json(folder / "theirs.json")["metrics"]
    expected = [100 * found[f"{side}_retrieval_recall@{k}"] for side in ("image", "text") for k in (1, 5, 10)]
    cold_cache(scratch)
    for cache in ("cold", "warm"):
        arguments = ["test", "--config", "experiments/flickr8k_clip.yaml", "--data.root", data / "flickr8k"]
        arguments += [
            "--data.batch_size",
            64,
            "--trainer.devices",
            1,
            "--trainer.default_root_dir",
            folder / cache,
        ]
        ours = whole_command("eigenlens", arguments)
        found = read_json(folder / cache / "results.json")["metrics"]
        recalls = [found[f"test/{way}_recall@{k}"] for way in ("t2i", "i2t") for k in (1, 5, 10)]
        same = agree("recalls", recalls, expected, 1.5)  # it ranks scores that are rounded to 16 bits
        yield race(
            f"Zero-shot Flickr8k test, whole command, {cache} cache",
            "`clip_benchmark`",
            ours,
            theirs,
            same,
        )
