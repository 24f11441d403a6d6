"""What a user waits for, a good model and an index: whole commands against sentence-transformers."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

import eigenlens
from benchmarks.measuring import (
    CLIP,
    DTYPE,
    WEIGHTS,
    Line,
    Measured,
    cold_cache,
    limit,
    median_run,
    new_folder,
    race,
    whole_command,
)
from eigenlens.backbones import OpenClip
from eigenlens.backbones.pixels import in_threads
from eigenlens.core.files import read_json
from eigenlens.core.records import Sample
from eigenlens.datamodules import Flickr8k
from eigenlens.search.gallery import Gallery

PAIRS, RATES, PHOTOS = 6000, (3e-6, 1e-5, 3e-5), 5000
PEER, BF16 = "sentence-transformers", ["--bf16"] * (torch.bfloat16 == DTYPE)


def peer_model(scratch: Path) -> Path:
    """The very weights that we start from."""
    OpenClip(CLIP, WEIGHTS, preprocess="openai").export(folder := new_folder(scratch), 0.01, "transformers")
    return folder


def frame(pairs: Sequence[Sample]) -> pd.DataFrame:
    return pd.DataFrame([(str(x.target.image), x.query.text) for x in pairs], columns=["image", "text"])


def spoilt(pairs: pd.DataFrame) -> pd.DataFrame:
    """A fifth of the rows exchange their texts."""
    texts, wrong = np.array(pairs.text), np.random.default_rng(0).permutation(len(pairs))[: len(pairs) // 5]
    texts[wrong] = texts[np.roll(wrong, 1)]
    return pairs.assign(text=texts)


def tables(scratch: Path, **splits: pd.DataFrame) -> Path:
    folder = new_folder(scratch)
    for name, table in splits.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def train_peer(model: Path, folder: Path, *flags: object) -> Measured:
    """The result is its record, with the times counted from its start."""
    start, out = time.time(), new_folder(folder.parent) / "record.json"
    measured = whole_command("benchmarks.peer", ["train", model, folder, out, *flags])
    record = {key: np.array(values) for key, values in read_json(out).items()}
    return measured._replace(result=record | {key: record[key] - start for key in ("steps", "scored_at")})


def time_to_accuracy(data: Path, scratch: Path, noisy: bool = False) -> Iterator[Line]:
    """Two captions of each picture. The peer is stopped at its best, and pays for that one score only."""
    flickr, model = Flickr8k(data / "flickr8k"), peer_model(scratch)
    rows, val = frame(flickr.read_pairs("train")).groupby("image").head(2), frame(flickr.read_pairs("val"))
    rows = spoilt(rows[:PAIRS]) if noisy else rows[:PAIRS]
    fifth, whole = (tables(scratch, train=x, val=val) for x in (rows[: PAIRS // 5], rows))
    tried = [
        train_peer(model, fifth, "--lr", rate, "--scores", 1, *BF16).result["scores"][0] for rate in RATES
    ]
    rate = RATES[np.argmax(tried)]
    theirs = train_peer(model, whole, "--lr", rate, "--epochs", 2, "--scores", 4, *BF16)
    record, best = theirs.result, theirs.result["scores"].argmax()
    ends = record["scored_at"] + record["scoring"]
    theirs = theirs._replace(seconds=ends[best])
    goal, noise = record["scores"][best], "20% noise" if noisy else "clean"
    for recipe in ("pairs_top", "pairs"):
        ours = median_run(_ours(scratch, ["fit", whole, "-c", recipe, "--trainer.default_root_dir"]))
        score = read_json(ours.result / "results.json")["metrics"]["val/rsum"]
        line = race(
            f"`fit -c {recipe}` to the peer's best val rSum, {PAIRS:,} Flickr8k pairs, {noise}",
            f"{PEER}' trainer, rate {rate:g}, after {(best + 1) / 2:g} epochs",
            ours,
            theirs,
            f"rSum {score:.1f} against {goal:.1f}",
        )
        yield line if score >= goal else line | {"Speed-up": "not reached"}
    yield limit(
        f"The peer's val rSum on a fifth of the pairs, {noise}",
        ", ".join(f"{score:.1f} at rate {rate:g}" for score, rate in zip(tried, RATES, strict=True)),
    )
    yield limit(
        f"The peer's val rSum after each half epoch, {noise}",
        ", ".join(f"{score:.1f} at {end:,.0f} s" for score, end in zip(record["scores"], ends, strict=True)),
    )


def under_noise(data: Path, scratch: Path) -> Iterator[Line]:
    return time_to_accuracy(data, scratch, noisy=True)


def _ours(scratch: Path, arguments: list[Any]) -> Callable[[], Measured]:
    """From a cold cache. The last argument is the flag for a new folder, which becomes the result."""

    def work() -> Measured:
        cold_cache(scratch)
        out = new_folder(scratch)
        return whole_command("eigenlens", [*arguments, out])._replace(result=out)

    return work


def write_photos(paths: Sequence[str], folder: Path) -> None:
    """Every other one is enlarged to 12 megapixels, with grain that gives it a phone's file size."""
    grain = Image.fromarray(np.random.default_rng(0).integers(256, size=(3000, 4000), dtype=np.uint8))
    grain = grain.convert("RGB")

    def write(at: int) -> None:
        photo = Image.open(paths[at % len(paths)]).convert("RGB")
        photo = Image.blend(photo.resize(grain.size), grain, 0.06) if at % 2 else photo.resize((500, 375))
        photo.save(folder / f"{at:05}.jpg", quality=90 - at // len(paths))

    in_threads(write, range(PHOTOS))


def indexing(data: Path, scratch: Path) -> Iterator[Line]:
    flickr, model, photos = Flickr8k(data / "flickr8k"), peer_model(scratch), new_folder(scratch)
    pairs = pd.concat([frame(flickr.read_pairs(split)) for split in ("test", "val", "train")])
    write_photos(list(pairs.image.unique()), photos)
    arguments = ["encode", model, photos, out := scratch / "theirs.npy", *BF16]
    theirs = median_run(lambda: whole_command("benchmarks.peer", arguments))
    asked = frame(flickr.read_pairs("test"))
    texts, owners = eigenlens.load(CLIP).encode_queries(list(asked.text)), asked.image.factorize()[0]

    def recall(vectors: np.ndarray) -> float:
        """The mean of R@1, R@5 and R@10. The test pictures come first."""
        scores = texts @ vectors[: owners.max() + 1].T
        ahead = (scores > scores[np.arange(len(owners)), owners, None]).sum(axis=1)
        return 100 * (ahead[:, None] < [1, 5, 10]).mean()

    for flags in ([], ["--int8"])[: 1 + torch.cpu._is_vnni_supported()]:
        ours = median_run(_ours(scratch, ["index", CLIP, photos, *flags, "--out"]))
        recalls = recall(Gallery.read(ours.result).embeddings.vectors.numpy()), recall(np.load(out))
        work = f"Index {PHOTOS:,} photos, half of them of 12 megapixels{', `--int8`' * bool(flags)}"
        yield race(
            work, f"{PEER}' `encode`", ours, theirs, "mean recall {:.1f} against {:.1f}".format(*recalls)
        )
