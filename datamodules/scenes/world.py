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
EDITS = 3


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


def random_family(rng: random.Random) -> list[Scene]:
    """A scene with every combination of three independent edits applied to it.

    Bit b of a scene's position says whether edit b is applied, so each scene is one edit away from three.
    """
    while True:
        places, shapes = rng.sample(PLACES, 4), rng.sample(SHAPES, 6)
        things = [
            Thing(places[slot], shapes[slot], rng.choice(list(COLOURS)), rng.choice(SIZES))
            for slot in range(3)
        ]
        family: list[list[Thing | None]] = [list(things)]
        for edit in range(EDITS):
            slot = rng.randrange(len(things))
            values = {
                "colour": rng.choice(list(COLOURS)),
                "shape": shapes[3 + edit],
                "size": SIZES[1 - SIZES.index(things[slot].size)],
                "place": places[3],
            }
            (change,) = rng.choices([*values, "remove"], weights=(3, 2, 1, 1, 4))
            for scene in list(family):
                old = scene[slot]
                new = old._replace(**{change: values[change]}) if old and change != "remove" else None
                family.append([*scene[:slot], new, *scene[slot + 1 :]])
        scenes = [frozenset(filter(None, scene)) for scene in family]
        tidy = all(scene and len({thing.place for thing in scene}) == len(scene) for scene in scenes)
        if tidy and len(set(scenes)) == len(scenes):
            return scenes


def edits(family: list[Scene]) -> list[tuple[Scene, Scene]]:
    """Every ordered pair of the family that is one edit apart."""
    return [(scene, family[at ^ (1 << bit)]) for at, scene in enumerate(family) for bit in range(EDITS)]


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
