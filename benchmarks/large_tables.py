"""Time and memory on tables of many rows, with stand-in data."""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

import eigenlens
from benchmarks.audit import lemon
from benchmarks.measuring import (
    CLIP,
    Line,
    Measured,
    alone,
    cold_cache,
    limit,
    new_folder,
    now,
    race,
    typical,
    whole_command,
)
from benchmarks.waiting import frame, spoilt
from eigenlens.auditing.features import Features, bundles
from eigenlens.auditing.judge import Judge
from eigenlens.core.files import bytes_digest
from eigenlens.core.pictures import Picture
from eigenlens.datamodules import Flickr8k, Pairs
from eigenlens.evaluation.detection import auc
from tests import tiny


def _read_a_million(table: Path) -> Measured:
    def by_name(addresses: list[str]) -> tuple[dict[str, Picture], dict[str, str]]:
        return {at: Picture(at, bytes_digest([at.encode()])) for at in addresses}, {}

    start, data = now(), Pairs(table)
    with patch("eigenlens.core.pictures.examine", by_name):
        data.setup("fit")
    assert 790_000 < len(data.samples) < 810_000
    return Measured(now() - start)


def a_million_rows(data: Path, scratch: Path) -> Iterator[Line]:
    """Each row has a text and a picture of its own, in groups of four. No picture is opened."""
    with (table := scratch / "rows.csv").open("w") as file:
        file.write("image,text,group\n")
        file.writelines(
            f'photos/{at}.jpg,"a red, waterproof boot, model {at}",{at // 4}\n' for at in range(1_000_000)
        )
    work = "Read, split and check a table of 1,000,000 rows, without opening its pictures"
    yield limit(work, alone(_read_a_million, table))


def ten_million_rows(data: Path, scratch: Path) -> Iterator[Line]:
    """Each row has a text of its own, and one of 10,000 pictures. The default recipe, with the judge."""
    backbone, root = tiny.clip(new_folder(scratch)), new_folder(scratch)
    for at in range(10_000):
        tiny.picture(root / f"{at}.jpg")
    for count in (1_000_000, 10_000_000):
        with (table := root / "rows.csv").open("w") as file:
            file.write("image,text\n")
            file.writelines(
                f'{at % 10_000}.jpg,"a red, waterproof boot, model {at}"\n' for at in range(count)
            )
        cold_cache(scratch)
        flags = [
            "--backbone",
            backbone,
            "--trainer.max_steps",
            1,
            "--trainer.default_root_dir",
            run := new_folder(scratch),
        ]
        measured = whole_command("eigenlens", ["fit", table, *flags])
        work = f"`fit` of one step on {count:,} rows, tiny backbone, cold cache, with its evaluations"
        assert (run / "results.json").exists()
        yield limit(work, measured)


def audit_against_lemon(data: Path, scratch: Path) -> Iterator[Line]:
    """Both sides get the same vectors. LEMoN gives a score, but no probability, part or repair."""
    pairs = spoilt(clean := frame(Flickr8k(data / "flickr8k").read_pairs("train")))
    wrong, (owners, paths) = np.array(pairs.text != clean.text), pairs.image.factorize()
    model = eigenlens.load(CLIP)
    texts, images = model.encode_queries(text=pairs.text), model.encode_targets(image=paths)
    values = np.stack([np.arange(len(pairs)), owners], axis=1)
    features = Features([torch.from_numpy(x) for x in (texts, images)], values, owners, bundles(owners))
    ours = typical(lambda: np.asarray(Judge(features, [0]).log_odds)[:, 0], 3, warm=False)
    theirs = typical(lambda: lemon(images[owners], texts), 3, warm=False)
    same = f"AUC {auc(ours.result, wrong):.3f} against {auc(theirs.result, wrong):.3f}"
    yield race(f"Judge {len(pairs):,} pairs from their features", "LEMoN, in plain NumPy", ours, theirs, same)


def audit_at_scale(data: Path, scratch: Path) -> Iterator[Line]:
    """Flickr8k's pairs, with a word added to each repeat of a caption, and a fifth of the texts exchanged."""
    pairs = Flickr8k(data / "flickr8k").read_pairs("train")
    for count in (10_000, 100_000):
        rows = frame([pairs[at % len(pairs)] for at in range(count)])
        turns = np.arange(count) // len(pairs)
        texts = [f"{text} {tiny.WORDS[-x] * bool(x)}" for text, x in zip(rows.text, turns, strict=True)]
        spoilt(rows.assign(text=texts)).to_csv(table := scratch / "rows.csv")
        _, warm = (
            whole_command("eigenlens", ["audit", table, "--out", new_folder(scratch)]) for _ in range(2)
        )
        yield limit(f"`audit` of {count:,} pairs, ViT-B/32, warm cache", warm)
