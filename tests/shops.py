"""A table whose rows even a tiny random backbone can judge: each text names its picture's colour."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageColor

COLOURS = ["red", "lime", "blue", "yellow", "cyan", "magenta", "black", "white", "orange", "purple"]


def colour_shop(count=300, wrong=0, folder="shop"):
    """The first `wrong` rows have another colour's text. `sku` is the row's place."""
    rng, lines = np.random.default_rng(0), []
    Path(folder, "photos").mkdir(parents=True)
    for at, colour in enumerate(rng.integers(len(COLOURS), size=count)):
        pixels = 0.7 * np.array(ImageColor.getrgb(COLOURS[colour])) + rng.integers(75, size=(4, 4, 3))
        Image.fromarray(pixels.astype(np.uint8)).resize((32, 32)).save(f"{folder}/photos/{at}.png")
        named = COLOURS[(colour + (at < wrong) * rng.integers(1, len(COLOURS))) % len(COLOURS)]
        lines.append((f"{at:04}", f"photos/{at}.png", f"{named} {named} {named}", COLOURS[colour]))
    table = pd.DataFrame(lines, columns=["sku", "filename", "title", "colour"])
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    table.to_csv(f"{folder}/shop.csv", index=False)
    return table


def read(path, **options):
    return pd.read_csv(path, keep_default_na=False, dtype={"sku": str}, **options)
