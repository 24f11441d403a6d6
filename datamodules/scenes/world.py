"""Scenes as data: a few objects on a grid, the edits between scenes, and the words for both."""

import random
from typing import NamedTuple

SHAPES = ("circle", "square", "triangle", "star", "cross", "heart")
COLOURS = {
    "red": (220, 40, 40),
    "green": (40, 160, 60),
    "blue": (40, 80, 220),
    "yellow": (245, 205, 30),
    "purple": (140, 60, 190),
    "black": (25, 25, 25),
}
SIZES = ("small", "large")
PLACES = ("top left", "top right", "bottom left", "bottom right")


class Thing(NamedTuple):
    place: str
    shape: str
    colour: str
    size: str

    @property
    def name(self) -> str:
        return f"{self.colour} {self.shape}"


Scene = frozenset[Thing]
"""Its things differ in place and in shape, so that a shape names one of them."""


def _new_thing(scene: Scene, rng: random.Random) -> Thing:
    shapes = [shape for shape in SHAPES if all(thing.shape != shape for thing in scene)]
    return Thing(_free_place(scene, rng), rng.choice(shapes), rng.choice(list(COLOURS)), rng.choice(SIZES))


def _free_place(scene: Scene, rng: random.Random) -> str:
    return rng.choice([place for place in PLACES if all(thing.place != place for thing in scene)])


def random_scene(rng: random.Random) -> Scene:
    scene: Scene = frozenset()
    for _ in range(rng.choice((2, 3))):
        scene |= {_new_thing(scene, rng)}
    return scene


def random_edit(scene: Scene, rng: random.Random) -> Scene:
    """The scene with one thing added, removed, changed or moved."""
    old, fresh = rng.choice(sorted(scene)), _new_thing(scene, rng)
    rest = scene - {old}
    colour = rng.choice([colour for colour in COLOURS if colour != old.colour])
    edits = [
        scene | {fresh},
        rest,
        rest | {old._replace(colour=colour)},
        rest | {old._replace(shape=fresh.shape)},
        rest | {old._replace(size=SIZES[1 - SIZES.index(old.size)])},
        rest | {old._replace(place=fresh.place)},
    ]
    return rng.choices(edits, weights=(2, 2, 3, 3, 1, 1))[0]


def edit_text(before: Scene, after: Scene, rng: random.Random) -> str:
    """One of several ways to ask for the edit. It never mentions the things that stay."""
    old, new = next(iter(before - after), None), next(iter(after - before), None)
    if old is None:
        assert new is not None
        verb = rng.choice(("add", "put", "draw", "also show"))
        return f"{verb} a {new.size} {new.name} at the {new.place}"
    the = "the " + rng.choice((old.shape, old.name))
    if new is None:
        texts = [f"remove {the}", f"take {the} away", f"without {the}", f"{the} is gone"]
    elif new.colour != old.colour:
        texts = [f"make {the} {new.colour}", f"paint {the} {new.colour}", f"{the} should be {new.colour}"]
    elif new.shape != old.shape:
        texts = [
            f"turn {the} into a {new.shape}",
            f"a {new.shape} instead of {the}",
            f"{the} becomes a {new.shape}",
        ]
    elif new.size != old.size:
        texts = [f"make {the} {new.size}", f"{'shrink' if new.size == 'small' else 'enlarge'} {the}"]
    else:
        texts = [f"move {the} to the {new.place}", f"{the} goes to the {new.place}"]
    return rng.choice(texts)


def caption(scene: Scene, rng: random.Random) -> str:
    """Every thing with its size and place, in any order."""
    things = rng.sample(sorted(scene), len(scene))
    return " and ".join(f"a {thing.size} {thing.name} at the {thing.place}" for thing in things)


def colour_caption(scene: Scene, rng: random.Random) -> str:
    """Only what a sketch cannot show."""
    return "shapes in " + " and ".join(thing.colour for thing in rng.sample(sorted(scene), len(scene)))
