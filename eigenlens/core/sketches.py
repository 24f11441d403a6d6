"""Sketches as pictures: read or traced, thinned out, and jittered."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from PIL import Image, ImageDraw

from eigenlens.core.cache import FeatureCache
from eigenlens.core.images import open_image, open_sketch
from eigenlens.core.imaging import PAPER, WHITE, has_ink
from eigenlens.core.pictures import identity
from eigenlens.core.records import Sketch

BLANK = Sketch("")
TRACING = 1
"""Part of the cache's keys. Raise it whenever traced strokes change."""
_CANVAS = 448
_PIECES = 24


class Sketchbook:
    """Draws sketches. Each is square: a wide one is padded, never cropped."""

    def __init__(self) -> None:
        self._strokes = FeatureCache(f"strokes-{TRACING}", label="traced sketches")

    def trace_ahead(self, photos: Collection[str]) -> None:
        """Keep the photos' strokes on disk, since every variant of a sketch starts from them."""
        self._strokes.fill(
            ((identity(photo), photo) for photo in photos), _trace_as_rows, "Tracing", "pictures"
        )

    def draw(self, sketch: Sketch) -> Image.Image:
        if sketch == BLANK:
            return Image.new("RGB", (1, 1), WHITE)
        rng = np.random.default_rng(sketch.seed)
        if sketch.traced:
            image = _draw_strokes(self._trace(sketch.file), sketch.keep, rng)
        else:
            image = _keep_ink(open_sketch(sketch.file), sketch.keep, rng)
        return _jitter(image, sketch.jitter, rng) if sketch.jitter else image

    def _trace(self, photo: str) -> list[np.ndarray]:
        places = self._strokes.find([identity(photo)])
        found = self._strokes.read(places)[0] if places[0] >= 0 else _trace_as_rows([photo])
        rows = found[0].numpy()
        return [rows[rows[:, 2] == stroke, :2] for stroke in range(int(rows[-1, 2]) + 1)]


def is_blank(sketch: Sketch) -> bool:
    return sketch == BLANK or (not sketch.traced and _is_all_paper(sketch.file, identity(sketch.file)))


@lru_cache(2**20)
def _is_all_paper(file: str, content: str) -> bool:
    return not has_ink(open_image(file))


def _trace_as_rows(photos: Sequence[str]) -> list[torch.Tensor]:
    """Each photo's points as x, y and the stroke's number, after one row that belongs to no stroke."""
    from eigenlens.core.tracing import trace  # OpenCV is slow to import

    def rows(photo: str) -> torch.Tensor:
        strokes = [np.insert(stroke, 2, number, axis=1) for number, stroke in enumerate(trace(photo))]
        return torch.from_numpy(np.concatenate([np.array([[0, 0, -1]]), *strokes], dtype=np.float32))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(rows, photos))


def _draw_strokes(strokes: list[np.ndarray], keep: float, rng: np.random.Generator) -> Image.Image:
    """With an unsteady hand: each stroke is a little misplaced, and drifts along its length."""
    image = Image.new("L", (_CANVAS, _CANVAS), 255)
    pen, width = ImageDraw.Draw(image), int(rng.integers(3, 6))
    for index in rng.permutation(len(strokes))[: max(1, round(keep * len(strokes)))]:
        stroke = strokes[index]
        along = np.concatenate([[0], np.linalg.norm(np.diff(stroke, axis=0), axis=1).cumsum()])
        knots = np.arange(0, along[-1] + 0.15, 0.15)
        drift = [np.interp(along, knots, rng.normal(0, 0.006, len(knots))) for _ in range(2)]
        pen.line(((stroke + np.stack(drift, axis=1)) * _CANVAS).ravel().tolist(), 0, width)
    return image.reduce(2).convert("RGB")


def _keep_ink(image: Image.Image, keep: float, rng: np.random.Generator) -> Image.Image:
    """A picture does not record its strokes, so neighbouring stretches of ink stand in for them."""
    if keep >= 1:
        return image
    pixels = np.array(image)
    ink = np.argwhere(pixels.min(axis=2) < PAPER)
    if len(ink):
        centres = ink[rng.integers(len(ink), size=_PIECES)]
        piece = np.square(ink[:, None] - centres).sum(axis=2).argmin(axis=1)
        last = np.quantile(piece, keep, method="lower")
        pixels[tuple(ink[piece > last].T)] = 255
    return Image.fromarray(pixels)


def _jitter(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    """At strength 1: turn and shear by up to 30°, shift by up to 30%, and zoom by 1 to 2."""
    from torchvision.transforms.functional import InterpolationMode, affine  # slow to import

    limits = [30, 30, 0.3 * image.width, 0.3 * image.height]
    angle, shear, x, y = (strength * rng.uniform(-1, 1, 4) * limits).tolist()
    zoom = 1 + strength * rng.random()
    return affine(image, angle, [round(x), round(y)], zoom, [shear], InterpolationMode.BILINEAR, list(WHITE))
