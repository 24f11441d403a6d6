import random
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from eigenlens.datamodules.scenes import world, write_scenes


def test_the_command_writes_splits_that_share_no_scene_and_need_both_inputs(run):
    run("scenes", "made")
    scenes = {}
    for split in ("train", "val", "test"):
        captions = pd.read_csv(f"made/pairs/{split}.csv").groupby("image").text.first()
        scenes[split] = {frozenset(caption.split(" and ")) for caption in captions}
        assert len(scenes[split]) == len(captions)
    assert len(set.union(*scenes.values())) == sum(map(len, scenes.values()))

    test = pd.read_csv("made/test.csv")
    assert test.groupby(["reference", "text"]).target.nunique().max() == 1
    assert test.groupby("reference").target.nunique().min() == 3
    # A text says at most what the new thing is, and several scenes of the gallery have that thing.
    things = {image[3:]: set(caption.split(" and ")) for image, caption in captions.items()}
    news = [things[target] - things[reference] for reference, target in test[["reference", "target"]].values]
    assert np.mean([1 / sum(new <= scene for scene in things.values()) for new in news]) < 0.2
    assert "not empty" in run.fails("scenes", "made")


def test_it_is_the_same_every_time():
    Path("second").mkdir()
    for name in ("first", "second"):
        write_scenes(Path(name), {"train": 3})
    first, second = (
        {p.relative_to(top): p.read_bytes() for p in Path(top).rglob("*.*")} for top in ("first", "second")
    )
    assert len(first) > 40
    assert first == second


def test_an_edit_changes_one_thing_and_its_text_names_it():
    rng, kinds = random.Random(0), Counter()
    for before, after in (edit for _ in range(50) for edit in world.edits(world.random_family(rng))):
        text = world.edit_text(before, after, rng)
        assert len({thing.place for thing in after}) == len({thing.shape for thing in after}) == len(after)
        assert {shape for shape in world.SHAPES if shape in text} == {thing.shape for thing in before ^ after}
        kinds[len(before - after), len(after - before)] += 1
    assert set(kinds) == {(0, 1), (1, 0), (1, 1)}
