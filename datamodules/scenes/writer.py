"""Scenes on disk, as the ordinary tables and image files that a user would have."""

import random
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from eigenlens.core.errors import require
from eigenlens.core.progress import progress
from eigenlens.datamodules.scenes import drawing, tasks, world

FAMILIES = {"train": 200, "val": 40, "test": 80}


def write_scenes(
    folder: Path, families: Mapping[str, int] = FAMILIES, seed: int = 0, overwrite: bool = False
) -> None:
    """Write the dataset into a new or empty folder. It appears whole or not at all.

    Each scene has three targets in its family, which makes the reference alone ambiguous. The other
    families make the text alone ambiguous.
    """
    folder = folder.resolve()
    require(not folder.is_file(), f"{folder} is a file. Scenes needs a folder.")
    require(
        overwrite or not _is_occupied(folder), f"{folder} is not empty. Name another, or pass --overwrite."
    )
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    for name in ("images", "drawings", "close-ups", "pairs", "sketches"):
        (partial / name).mkdir(parents=True)
    rng, names = random.Random(seed), dict[world.Scene, str]()
    for split, count in families.items():
        first = len(names)
        triplets, members = [], []
        for _ in range(count):
            members.append(_new_family(names, rng))
            for pair in world.edits(members[-1]):
                reference, target = (f"images/{names[scene]}" for scene in pair)
                triplets.append(
                    {"reference": reference, "text": world.edit_text(*pair, rng), "target": target}
                )
        pairs, sketches = [], []
        for scene, name in list(names.items())[first:]:
            image = f"../images/{name}"
            pairs += [{"image": image, "text": world.caption(scene, rng)} for _ in range(2)]
            labels = ";".join(sorted({word for thing in scene for word in (thing.shape, thing.colour)}))
            text = world.colour_caption(scene, rng)
            sketches.append({"image": image, "text": text, "sketch": f"../drawings/{name}", "labels": labels})
        for place, rows in ((".", triplets), ("pairs", pairs), ("sketches", sketches)):
            pd.DataFrame(rows).to_csv(partial / place / f"{split}.csv", index=False)
        tasks.write_tasks(partial, split, members, names)
    for colour, shape in tasks.CLOSE_UPS:
        drawing.close_up(colour, shape).save(partial / "close-ups" / f"{colour}-{shape}.png")
    jitter = np.random.default_rng(seed)
    for scene, name in progress(names.items(), "Drawing Scenes", unit="scene"):
        drawing.picture(scene, jitter).save(partial / "images" / name, compress_level=1)
        drawing.sketch(scene, jitter).save(partial / "drawings" / name, compress_level=1)
    if folder.exists():  # it may be someone's working directory, so it is filled rather than replaced
        shutil.copytree(partial, folder, copy_function=shutil.move, dirs_exist_ok=True)
        shutil.rmtree(partial)
    else:
        partial.rename(folder)


def write_scenes_once(folder: Path) -> None:
    """Write the dataset unless the folder has content. Safe when several processes start together."""
    if not _is_occupied(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            if not _is_occupied(folder):
                write_scenes(folder)


def _is_occupied(folder: Path) -> bool:
    return folder.is_file() or any(folder.glob("*"))


def _new_family(names: dict[world.Scene, str], rng: random.Random) -> list[world.Scene]:
    """A family that shares no scene with the earlier ones."""
    family = world.random_family(rng)
    while any(scene in names for scene in family):
        family = world.random_family(rng)
    for scene in family:
        names[scene] = f"{len(names):05}.png"
    return family
