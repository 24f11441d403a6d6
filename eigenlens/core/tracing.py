"""A photo as the few long strokes that a person might draw of it. No model is involved.

People outline the main object, add some lines inside it, and leave out most of the background. So the
object is cut out by its colours, and edges count for more inside it.
"""

from itertools import pairwise

import cv2
import numpy as np
from PIL import Image

from eigenlens.core.images import open_image

_SIDE = 128
_DETAILS = 9
_NEIGHBOURS = [(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]


def trace(path: str) -> list[np.ndarray]:
    """Strokes as (points, 2) x and y in the unit square, in which the photo is centred."""
    image = open_image(path)
    size = np.maximum(16, np.round(np.array(image.size) * _SIDE / max(image.size))).astype(int)
    photo = np.asarray(image.resize(tuple(size), Image.Resampling.BILINEAR))
    colours = cv2.cvtColor(cv2.bilateralFilter(photo, 7, 40, 3), cv2.COLOR_RGB2LAB)
    subject = _subject(colours)
    strokes = [*_outlines(subject), *_details(colours, subject)]
    return [(_simplified(stroke) + (_SIDE - size) / 2) / _SIDE for stroke in strokes]


def _subject(colours: np.ndarray) -> np.ndarray:
    """A mask of what is central and walled off from the border by a change of colour."""
    small = cv2.resize(colours, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    y, x = (np.linspace(-1, 1, side) for side in small.shape[:2])
    salience = cv2.GaussianBlur(_barrier(small), (0, 0), 1) * np.exp(-1.2 * (x**2 + y[:, None] ** 2))
    likely, sure = np.quantile(salience, [0.72, 0.93])
    labels = np.select([salience >= sure, salience >= likely], [cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD)
    labels = labels.astype(np.uint8)
    labels[0] = labels[-1] = labels[:, 0] = labels[:, -1] = cv2.GC_BGD
    cv2.setRNGSeed(0)
    cv2.grabCut(small, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    inside = np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.float32)
    return (cv2.GaussianBlur(cv2.resize(inside, colours.shape[1::-1]), (0, 0), 1.5) > 0.45).astype(np.uint8)


def _barrier(colours: np.ndarray) -> np.ndarray:
    """The minimum barrier distance: the least range of colour on any path from a pixel to the border."""
    image = colours.astype(np.float32)
    distance = np.pad(np.full_like(image[1:-1, 1:-1], np.inf), ((1, 1), (1, 1), (0, 0)))
    planes = image, image.copy(), image.copy(), distance
    for turn in range(6):
        value, high, low, best = (np.rot90(plane, turn) for plane in planes)  # views
        for row in range(1, len(value)):
            top, bottom = np.maximum(high[row - 1], value[row]), np.minimum(low[row - 1], value[row])
            better = top - bottom < best[row]
            for plane, new in ((high, top), (low, bottom), (best, top - bottom)):
                np.copyto(plane[row], new, where=better)
    return distance @ np.array([1, 2, 2], np.float32)  # lightness varies most within one object


def _outlines(subject: np.ndarray) -> list[np.ndarray]:
    """The largest parts' contours, each in a few strokes."""
    contours, _ = cv2.findContours(subject, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    strokes = []
    for contour in sorted(contours, key=cv2.contourArea, reverse=True)[:2]:
        if cv2.contourArea(contour) > 0.008 * subject.size:
            points = np.concatenate([contour[:, 0], contour[:1, 0]])
            cuts = np.linspace(0, len(points) - 1, 2 + len(points) // 70).astype(int)
            strokes += [points[start : stop + 1] for start, stop in pairwise(cuts)]
    return strokes


def _details(colours: np.ndarray, subject: np.ndarray) -> list[np.ndarray]:
    """The longest and sharpest edges that the outline does not cover."""
    smooth = cv2.GaussianBlur(colours, (0, 0), 1.2)
    dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    contrast = np.hypot(dx, dy).max(axis=2)
    high = max(20.0, float(np.quantile(contrast, 0.85)))
    edges = cv2.Canny(smooth, high / 2, high, L2gradient=True) > 0
    edges &= cv2.morphologyEx(subject, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) == 0
    worth = contrast * np.where(subject, 1, 0.08)
    scored = [(worth[chain[:, 1], chain[:, 0]].sum(), chain) for chain in _chains(edges) if len(chain) >= 8]
    scored.sort(key=lambda entry: -entry[0])
    return [chain for score, chain in scored[:_DETAILS] if score > 7 * high]


def _chains(edges: np.ndarray) -> list[np.ndarray]:
    """Edge pixels joined into paths of (x, y), each followed both ways from where it is first met."""
    left = dict.fromkeys(map(tuple, np.argwhere(edges.T).tolist()))
    chains = []
    while left:
        chain = [left.popitem()[0]]
        for _ in range(2):
            while True:
                x, y = chain[-1]
                step = next((point for a, b in _NEIGHBOURS if (point := (x + a, y + b)) in left), None)
                if step is None:
                    break
                del left[step]
                chain.append(step)
            chain.reverse()
        chains.append(np.array(chain))
    return chains


def _simplified(path: np.ndarray) -> np.ndarray:
    """Down to its corners, which are then rounded."""
    points = cv2.approxPolyDP(path.astype(np.float32), 1.2, closed=False)[:, 0]
    for _ in range(2):
        cut = np.stack(
            [0.75 * points[:-1] + 0.25 * points[1:], 0.25 * points[:-1] + 0.75 * points[1:]], axis=1
        )
        points = np.concatenate([points[:1], cut.reshape(-1, 2), points[-1:]])
    return points
