"""Flickr8k and Colourways in MMEB's layout: ``python -m benchmarks.photo_tasks DATA OUT``."""

import random
import sys
from collections.abc import Sequence
from pathlib import Path

from eigenlens.core.records import Item
from eigenlens.datamodules import Flickr8k, Triplets
from eigenlens.datamodules.mmeb_writer import write_dataset

QUERIES, CANDIDATES = 1000, 200


def write(out: Path, name: str, split: str, pairs: Sequence[tuple[Item, Item]]) -> None:
    if split == "train":
        write_dataset(out, name, "retrieval", split, [(query, [answer]) for query, answer in pairs])
        return
    rng, pool, rows = random.Random(0), list(dict.fromkeys(answer for _, answer in pairs)), []
    for query, answer in rng.sample(pairs, min(QUERIES, len(pairs))):
        others = [item for item in pool if item != answer and item != Item(query.image)]
        rows.append((query, [answer, *rng.sample(others, min(CANDIDATES - 1, len(others)))]))
    write_dataset(out, name, "retrieval", split, rows)


def main(data: Path, out: Path) -> None:
    flickr, colourways = Flickr8k(str(data / "flickr8k")), Triplets(str(data / "colourways"))
    for split in ("train", "val", "test"):
        pairs = [(pair.query, pair.target) for pair in flickr.read_pairs(split)]
        write(out, "Flickr8k_t2i", split, pairs[::5])
        write(out, "Flickr8k_i2t", split, [(image, text) for text, image in pairs[1::5]])
        if held_out := split != "train" and colourways.read_split(split):
            triplets = [(question.query, question.answers[0]) for question in held_out.tasks[0].questions]
        else:
            triplets = [(sample.query, sample.target) for sample in colourways.read_train()]
        write(out, "Colourways", split, triplets)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
