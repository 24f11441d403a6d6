"""The own-data recipes on a few rows without a val table, against the untrained model."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import eigenlens

RECIPES = {
    "triplets": ("colourways", "recall@1", (10, 30, 100, 300, 1000)),
    "pairs": ("shoes", "t2i_recall@1", (30, 1000)),
    "pairs_finetune": ("shoes", "t2i_recall@1", (30, 300)),
    "sketches": ("chairs", "recall@1", (30, 300)),
}
"""The dataset, the metric and the numbers of training rows."""
LISTINGS = 300
"""How many of Shoes' listings are held out."""


def _tables(folder: Path, split: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    if folder.name != "shoes":
        return pd.read_csv(folder / "train.csv"), pd.read_csv(folder / f"{split}.csv")
    rows = pd.read_csv(folder / "listings.csv").drop_duplicates("text").sample(frac=1, random_state=0)
    return rows[2 * LISTINGS :], rows[LISTINGS * (split == "val") :][:LISTINGS]


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.small_tables", description=__doc__)
    parser.add_argument("data", type=Path, help="holds colourways/, shoes/ and chairs/")
    parser.add_argument("recipes", nargs="+", choices=list(RECIPES))
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--split", choices=["val", "test"], default="test", help="val is for tuning")
    parser.add_argument("--config", nargs="*", default=[], help="overlays")
    options = parser.parse_args()
    for recipe in options.recipes:
        name, metric, sizes = RECIPES[recipe]
        train, held_out = _tables(folder := options.data / name, options.split)
        for size in options.rows or sizes:
            for draw in range(options.draws):
                tables = {"train": train.sample(size, random_state=draw), "test": held_out}
                with TemporaryDirectory() as out:
                    config = [recipe, *options.config]
                    run = eigenlens.fit(tables, images=folder, config=config, seed=draw, out=out, quiet=True)
                    before, after = (x[f"test/{metric}"] for x in (run.untrained, run.metrics))
                    line = f"{recipe}, {size:,} rows, draw {draw}: {metric} {before:.1f} to {after:.1f}."
                    print(line, run.results()["choice"]["reason"], flush=True)


if __name__ == "__main__":
    main()
