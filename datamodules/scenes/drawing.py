"""Scenes as pictures and as sketches."""

import numpy as np
from PIL import Image, ImageDraw

from eigenlens.datamodules.scenes.world import COLOURS, PLACES, Scene, Thing

SIZE = 128
_FINE = 3  # drawn this many times larger, then reduced, for smooth edges


def _ring(radii: list[float]) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.stack([np.sin(angles), -np.cos(angles)], axis=1) * np.array(radii)[:, None]


def _heart() -> np.ndarray:
    t = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    height = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    return np.stack([16 * np.sin(t) ** 3, -height - 2.5], axis=1) / 16


_ARM = np.array([(-0.33, -1), (0.33, -1), (0.33, -0.33)])
_OUTLINES = {
    "circle": _ring([0.95] * 40),
    "square": 0.85 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]),
    "triangle": np.array([(0, -0.9), (1, 0.85), (-1, 0.85)]),
    "star": _ring([1.05, 0.45] * 5),
    "cross": np.concatenate([_ARM @ np.linalg.matrix_power([[0, 1], [-1, 0]], turn) for turn in range(4)]),
    "heart": _heart(),
}


def _outline(thing: Thing, rng: np.random.Generator) -> np.ndarray:
    """Corner points in the unit square, a little off the middle of the thing's place."""
    row, column = divmod(PLACES.index(thing.place), 2)
    centre = np.array([0.27 + 0.46 * column, 0.27 + 0.46 * row]) + rng.uniform(-0.02, 0.02, 2)
    return centre + _OUTLINES[thing.shape] * (0.19 if thing.size == "large" else 0.1)


def picture(scene: Scene, rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (SIZE * _FINE,) * 2, (240, 240, 236))
    for thing in sorted(scene):
        ImageDraw.Draw(image).polygon(
            (_outline(thing, rng) * image.width).ravel().tolist(), COLOURS[thing.colour]
        )
    return image.reduce(_FINE)


def close_up(colour: str, shape: str) -> Image.Image:
    """One thing, cut out."""
    quarter = picture(frozenset([Thing(PLACES[0], shape, colour, "large")]), np.random.default_rng(0))
    return quarter.resize((SIZE, SIZE), box=(0, 0, 0.54 * SIZE, 0.54 * SIZE))


def sketch(scene: Scene, rng: np.random.Generator) -> Image.Image:
    """One wobbly stroke around each thing."""
    image = Image.new("L", (SIZE * _FINE,) * 2, 255)
    for thing in sorted(scene):
        corners = _outline(thing, rng)
        along = np.linspace(0, len(corners), 121)
        stroke = np.stack(
            [np.interp(along, range(len(corners)), x, period=len(corners)) for x in corners.T], 1
        )
        knots = rng.normal(0, 0.007, (2, 10))
        stroke += np.stack([np.interp(np.linspace(0, 9, len(stroke)), range(10), x) for x in knots], 1)
        ImageDraw.Draw(image).line((stroke * image.width).ravel().tolist(), 0, width=4, joint="curve")
    return image.reduce(_FINE)
