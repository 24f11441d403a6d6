"""Reading pictures as a person sees them, and finding the ones that cannot be read."""

import os
import warnings
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from eigenlens.core.cache import cache_folder
from eigenlens.core.files import digest, file_identity, write_text
from eigenlens.core.progress import progress

WHITE = (255, 255, 255)
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


def find_images(folder: Path) -> list[str]:
    """Every picture under a folder, in order. Hidden files and folders, such as ``._x.jpg``, are not."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS}
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        visible = (Path(parent, name) for name in names if not name.startswith("."))
        found += [str(path) for path in visible if path.suffix.lower() in suffixes]
    return sorted(found)


def open_image(path: str) -> Image.Image:
    """The picture upright, in 8-bit RGB, with anything transparent on white."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, WHITE), image.convert("RGBA"))
    return image.convert("RGB")


def pad_to_ratio(image: Image.Image, ratio: float, colour: tuple[int, int, int]) -> Image.Image:
    """Pad the shorter side evenly until the longer is at most ``ratio`` times as long."""
    least = round(max(image.size) / ratio)
    canvas = Image.new("RGB", (max(image.width, least), max(image.height, least)), colour)
    canvas.paste(image, ((canvas.width - image.width) // 2, (canvas.height - image.height) // 2))
    return canvas


def unreadable_images(paths: Collection[str]) -> dict[str, str]:
    """Map each picture that cannot be read to the reason. A sound set is decoded only once."""
    faults, identities = {}, {}
    for path in paths:
        try:
            identities[path] = file_identity(path)
        except OSError:
            faults[path] = "missing"
    marker = cache_folder() / "readable" / digest(sorted(identities.values()))
    if marker.exists():
        return faults
    with warnings.catch_warnings(), ThreadPoolExecutor(8) as pool:
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        verdicts = progress(pool.map(fault, identities), "Checking images", len(identities), "image")
        broken = {path: cause for cause, path in zip(verdicts, identities, strict=True) if cause}
    if not broken:
        write_text(marker, "")
    return faults | broken


def fault(path: str) -> str | None:
    """Why a picture cannot be read, if it cannot."""
    try:
        with Image.open(path) as image:
            image.draft(None, (1, 1))  # JPEG then decodes at an eighth of the size
            image.load()
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return f"larger than the limit of {Image.MAX_IMAGE_PIXELS:,} pixels"
    except FileNotFoundError:
        return "missing"
    except UnidentifiedImageError:
        return "not an image" if Path(path).stat().st_size else "empty"
    except (OSError, SyntaxError, ValueError) as error:
        return str(error)
    return None
